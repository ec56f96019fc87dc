"""Tables and result columns on their way out."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from glmserve.arrays import Ints
from glmserve.tables.table import Column, Labels, Numbers, Table

Cells = list[Any] | NDArray[Any]

# A spreadsheet runs a cell that starts so, unless it is a plain number.
_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"


def to_lists(table: Table) -> dict[str, Cells]:
    """Numbers stay arrays, with NaN for null. Columns that cannot be used are left out."""
    columns: dict[str, Cells] = {}
    for name, column in table.columns.items():
        if isinstance(column, Labels):
            columns[name] = np.array([*column.levels, None], dtype=object)[column.codes].tolist()
        elif isinstance(column, Numbers) and column.boolean:
            columns[name] = [None if value != value else bool(value) for value in column.values.tolist()]
        elif isinstance(column, Numbers):
            columns[name] = column.values
    return columns


def spread(length: int, n: int) -> Ints:
    """At most `n` of `length` places, evenly from the first to the last."""
    return np.linspace(0, length - 1, min(n, length)).round().astype(np.intp)


def sample(table: Table, n: int) -> Table:
    """At most `n` rows, evenly spread from the first to the last."""
    if n >= table.n_rows:
        return table
    rows = spread(table.n_rows, n)

    def taken(column: Column) -> Column:
        if isinstance(column, Numbers):
            return replace(column, block=column.values[rows][None], row=0)
        return replace(column, codes=column.codes[rows]) if isinstance(column, Labels) else column

    return Table({name: taken(column) for name, column in table.columns.items()}, n)


def to_csv(columns: Mapping[str, Cells]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame = _frame(columns)
    frame = frame.with_columns(_inert(series) for series in frame if series.dtype == pl.String)
    buffer = io.BytesIO()
    header = _inert(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
    header.write_csv(buffer, include_header=False)
    frame.write_csv(buffer, include_header=False)
    return buffer.getvalue()


def to_arrow(columns: Mapping[str, Cells]) -> bytes:
    """An Arrow IPC stream, in the types that every Arrow library reads."""
    buffer = io.BytesIO()
    _frame(columns).write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def _frame(columns: Mapping[str, Cells]) -> pl.DataFrame:
    return pl.DataFrame(
        [pl.Series(name, cells, strict=False, nan_to_null=True) for name, cells in columns.items()]
    )


def _inert(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return text.str.replace("^", "'").zip_with(runs, text)
