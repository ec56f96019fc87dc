"""Typed columns: what every reader produces and every model reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from glmserve.arrays import Floats, Ints
from glmserve.parts import Parts, Resident


@dataclass(frozen=True)
class Numbers:
    """One row of a block that a table's numeric columns share, so that neighbours form a matrix uncopied.

    A missing value is NaN. `finite` promises that no value is missing or infinite.
    """

    block: Floats
    row: int
    finite: bool
    boolean: bool = False

    @property
    def values(self) -> Floats:
        values: Floats = self.block[self.row]
        return values


@dataclass(frozen=True)
class Labels:
    """Text, as positions in `levels`, which are in code-point order. A missing value is -1.

    `doubt` says why the column may not be meant as a factor: it holds dates, or numbers with a note among
    them. Such a column serves where grouping is asked for by name, and is refused with that message
    elsewhere. `remark` is worth a warning to whoever uses the column.
    """

    codes: Ints
    levels: tuple[str, ...]
    doubt: str | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Unusable:
    """A column that is an error, with this message, only for a request that uses it."""

    reason: str


Column = Numbers | Labels | Unusable


class Source(Protocol):
    """Rows that a model can be fitted to, which need not fit in memory."""

    @property
    def n_rows(self) -> int: ...

    @property
    def names(self) -> Sequence[str]: ...

    def read(self, names: Sequence[str]) -> Parts["Table"]:
        """Partitions with at least these columns. Each has its own levels, and may have no rows."""


@dataclass(frozen=True)
class Table:
    """Columns in memory. `first_row` is the place of its first row in a partitioned source."""

    columns: Mapping[str, Column]
    n_rows: int
    first_row: int = 0

    @property
    def names(self) -> Sequence[str]:
        return list(self.columns)

    def read(self, names: Sequence[str]) -> Parts["Table"]:
        return Resident([self])
