"""Fits through the service layer, and their columns."""

import numpy as np

from glmserve.operations import fit as operation
from glmserve.schemas.fit import FitSpec
from glmserve.tables.read import from_columns


def fit(data, formula, family="gaussian", include=(), inference=None, **model):
    spec = FitSpec(
        model={"formula": formula, "family": family, **model}, include=include, inference=inference or {}
    )
    return operation.fit(from_columns(data), spec)


def column(reply, name="estimate"):
    return np.array([getattr(row, name) for row in reply.coefficients], dtype=float)


def states(reply):
    return [row.state for row in reply.coefficients]


def message(reply, code):
    (found,) = (note.message for note in reply.warnings if note.code == code)
    return found
