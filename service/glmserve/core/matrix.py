"""A design matrix as its products. Numbers stay where they are, and factors stay codes."""

from collections.abc import Sequence
from dataclasses import dataclass

from glmserve.arrays import Floats, Ints


@dataclass(frozen=True)
class Dense:
    """Numeric columns: `values[i]`, one value per row, is the design's column `columns[i]`."""

    values: Floats
    columns: Ints


@dataclass(frozen=True)
class Coded:
    """A row holds its `values` entry, or 1, in the design's column `columns[code]`; in none if that is -1.

    No two codes share a column.
    """

    codes: Ints
    columns: Ints
    values: Floats | None = None


@dataclass(frozen=True)
class Matrix:
    """Each of `width` columns belongs to at most one block; the intercept, if there is one, is column 0."""

    n_rows: int
    width: int
    intercept: bool
    dense: Sequence[Dense] = ()
    coded: Sequence[Coded] = ()
