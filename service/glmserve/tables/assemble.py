"""Named columns to a table whose numbers share one block."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from glmserve.arrays import Floats
from glmserve.control import require
from glmserve.errors import quoted
from glmserve.parts import in_order
from glmserve.tables.table import Column, Labels, Numbers, Table, Unusable

EXACT_INTEGERS = 2.0**53
_WORTH_THREADS = 50_000


@dataclass(frozen=True)
class Values:
    """A numeric column in consecutive pieces, not yet copied to its block."""

    pieces: Sequence[Floats]
    boolean: bool = False


Draft = Values | Labels | Unusable


def require_room(n_rows: int, n_columns: int) -> None:
    """Refuse a table before it is built. Its cells are held twice while it is read."""
    require("max_rows", n_rows, "The number of rows")
    require("max_columns", n_columns, "The number of columns")
    require("max_memory_bytes", 16 * n_rows * n_columns, "The memory in bytes for reading the data")


def is_row_index(place: int, name: str) -> bool:
    """Row names, as R and pandas save them."""
    return (place == 0 and name in ("", "Unnamed: 0")) or name in ("__index_level_0__", "__null_dask_index__")


def assemble(named: Sequence[tuple[str, Draft]], n_rows: int) -> Table:
    """Names lose their outer spaces. Row names are left out."""
    drafts: dict[str, Draft] = {}
    counts: Counter[str] = Counter()
    for place, (written, draft) in enumerate(named):
        name = written.strip()
        if is_row_index(place, name):
            continue
        name = name or f"column_{place + 1}"
        counts[name] += 1
        drafts[name] = draft if counts[name] == 1 else _repeated(name, counts[name])
    return packed(drafts, n_rows)


def packed(drafts: Mapping[str, Draft], n_rows: int) -> Table:
    """Numbers are copied into one block, a row of it for each column."""
    numeric = [draft for draft in drafts.values() if isinstance(draft, Values)]
    block = np.empty((len(numeric), n_rows))

    def fill(row: int) -> Numbers:
        values = np.concatenate(numeric[row].pieces or [np.empty(0)], out=block[row])
        return Numbers(block, row, bool(np.isfinite(values).all()), numeric[row].boolean)

    rows = range(len(numeric))
    filled = in_order(fill, rows) if n_rows >= _WORTH_THREADS else map(fill, rows)
    columns: dict[str, Column] = {
        name: next(filled) if isinstance(draft, Values) else draft for name, draft in drafts.items()
    }
    return Table(columns, n_rows)


def _repeated(name: str, count: int) -> Unusable:
    return Unusable(
        f"The column name {quoted(name)} is repeated: {count} columns have it. Rename all but one."
    )
