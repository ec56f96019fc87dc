"""Designs as plain arrays, and tables in partitions."""

from dataclasses import dataclass, replace

import numpy as np

from glmserve.design.prepare import prepare
from glmserve.parts import Resident
from glmserve.schemas.model import Model
from glmserve.tables.read import from_columns


def design_of(columns, formula, groups=None, alongside=(), **fields):
    source = from_columns(columns) if isinstance(columns, dict) else columns
    return prepare(source, Model(formula=formula, **fields), groups or {}, alongside)


def pieces_of(design):
    return design.pieces.reduce(lambda piece: [piece])


def _kept(piece):
    return np.arange(piece.matrix.n_rows) if piece.keep is None else np.flatnonzero(piece.keep)


def matrix_of(design):
    """The retained rows, one to a row."""
    return np.vstack([piece.matrix.take(_kept(piece)).expanded().T for piece in pieces_of(design)])


def outcome_of(design, read):
    return np.concatenate([read(piece.outcome)[_kept(piece)] for piece in pieces_of(design)])


@dataclass
class Partitioned:
    """Each partition is typed on its own, and so has its own levels."""

    columns: dict
    cuts: list

    @property
    def names(self):
        return list(self.columns)

    @property
    def n_rows(self):
        return len(next(iter(self.columns.values())))

    def read(self, names):
        spans = zip([0, *self.cuts], [*self.cuts, self.n_rows], strict=True)
        return Resident(
            [
                replace(from_columns({name: self.columns[name][a:b] for name in names}), first_row=a)
                for a, b in spans
            ]
        )
