"""What text files and workbooks share: a header somewhere near the top, and cells as people leave them."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import polars as pl

from glmserve.control import checkpoint
from glmserve.errors import Impossible, Unreadable, quoted
from glmserve.tables.assemble import Draft, assemble, require_room
from glmserve.tables.levels import NUMBER
from glmserve.tables.series import Habits, spelled, typed
from glmserve.tables.table import Numbers, Table

SAMPLE_ROWS = 200
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is as full as the data below it. Titles and notes above it are narrower."""
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in rows]
    used = [place for place, cells in enumerate(filled) if cells]
    if not used:
        raise Unreadable("empty_file", "The file holds no data. It needs a header row and a row per case.")
    margin = min(filled[place][0] for place in used[len(used) // 2 :])  # row names may have no heading
    width = {place: sum(column > margin for column in filled[place]) for place in used}
    usual = sorted(width.values())[3 * len(used) // 4]
    first = next(place for place in used if width[place] >= usual)
    if not any(map(NUMBER.fullmatch, rows[first])):
        return first
    # A row with numbers is data if a heading stands right above it, though that leaves columns unnamed.
    above = max((place for place in used if place < first), default=first)
    while above != used[0] and any(map(NUMBER.fullmatch, rows[above])):
        above = used[used.index(above) - 1]
    return above if 2 * width[above] >= usual and width[above] else first


def decimal_commas(rows: Sequence[Sequence[str]]) -> bool | None:
    """By the cells that can be read one way only; None if there are none."""
    cells = (cell.strip() for row in rows for cell in row if "," in cell or "." in cell)
    clear = (cell for cell in cells if NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell))
    commas = ["," in cell for cell in islice(clear, 50)]
    return all(commas) if commas else None


def sheet_table(header: Sequence[str], frame: pl.DataFrame, habits: Habits) -> Table:
    """The cells under a header, less empty rows and empty unnamed columns."""
    if all(map(NUMBER.fullmatch, header)) and not all(name.strip().isdigit() for name in header):
        detail = (
            f"The first row holds numbers, such as {quoted(header[0])}. Add a row of column names above it."
        )
        raise Unreadable("no_header", detail)
    if (empty := empty_rows(frame)).any():
        frame = frame.filter(~empty)
    require_room(frame.height, frame.width)
    named: list[tuple[str, Draft]] = []
    for written, series in zip(header, frame.iter_columns(), strict=True):
        checkpoint()
        name = " ".join(written.splitlines()).strip()
        if name or not _empty(series).all():
            text = series.dtype == pl.String
            named.append((name, spelled(name, series, habits) if text else typed(name, series)))
    table = assemble(named, frame.height)
    _refuse_totals(frame, table)
    return table


def _empty(series: pl.Series) -> pl.Series:
    return (series.str.strip_chars() == "").fill_null(True) if series.dtype == pl.String else series.is_null()


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    empty = pl.Series(np.ones(frame.height, dtype=bool))
    for series in frame.iter_columns():
        empty &= _empty(series)
        if not empty.any():
            break
    return empty


def _refuse_totals(frame: pl.DataFrame, table: Table) -> None:
    """A last row of totals would be fitted as one more case."""
    last = frame.row(-1) if frame.height > 2 else ()
    label = next((cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(cell)), None)
    if label is None:
        return
    for name, column in table.columns.items():
        if isinstance(column, Numbers) and (total := column.values[-1]):
            with np.errstate(all="ignore"):
                if abs(np.nansum(column.values[:-1]) / total - 1) < 1e-3:
                    detail = (
                        f"The last row, {quoted(label)}, holds the sum of column {quoted(name)}. Delete it."
                    )
                    raise Impossible("totals_row", detail, "data")
