"""Lists of Python values, as JSON gives them, to a draft."""

import datetime
import numbers
import struct
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from glmserve.arrays import Floats
from glmserve.errors import Impossible, quoted
from glmserve.tables import levels
from glmserve.tables.assemble import EXACT_INTEGERS, Draft, Values, assemble, require_room
from glmserve.tables.series import Habits, spelled
from glmserve.tables.table import Table, Unusable

Piece = Floats | list[Any]
# The top bytes of NaN and of floats below 2^49.
_MODEST = bytes(top for top in range(256) if not 0x43 <= top % 128 < 0x7F)
_MOMENTS = (datetime.date, datetime.time, datetime.timedelta)


def compact(cells: list[Any]) -> Piece:
    """An array if the cells are plain numbers and nulls, which frees their objects; else the cells."""
    first = next((cell for cell in cells if cell is not None), 0)
    if type(first) not in (float, int):
        return cells
    try:
        try:
            packed = struct.pack(f"<{len(cells)}d", *cells)
        except struct.error:
            packed = struct.pack(f"<{len(cells)}d", *[np.nan if cell is None else cell for cell in cells])
    except struct.error:
        return cells
    # Not by numpy: its many short releases of the GIL would keep other threads from ever asking for it.
    large = packed[7::8].translate(None, _MODEST)
    if large and any(type(cell) is int and abs(cell) >= EXACT_INTEGERS for cell in cells):
        return cells
    return np.frombuffer(packed, "<f8")


def common_length(lengths: Sequence[tuple[str, int]]) -> int:
    """The number of rows, which named columns must agree on."""
    first, n_rows = lengths[0] if lengths else ("", 0)
    for name, length in lengths:
        if length != n_rows:
            raise Impossible(
                "unequal_columns",
                f"Column {quoted(name)} has {length:,} values, but {quoted(first)} has {n_rows:,}. "
                "Give every column one value per row, with null for a missing one.",
                "data",
            )
    require_room(n_rows, len(lengths))
    return n_rows


def table_of(columns: Sequence[tuple[str, list[Piece]]]) -> Table:
    """Columns that each come in consecutive pieces."""
    n_rows = common_length([(name, sum(map(len, pieces))) for name, pieces in columns])
    return assemble([(name, draft_of(name.strip(), pieces)) for name, pieces in columns], n_rows)


def draft_of(name: str, pieces: list[Piece]) -> Draft:
    """Text is a factor; a mixture of text and numbers is read as the cells of a CSV file are."""
    arrays = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    if len(arrays) == len(pieces):
        return Values(arrays)
    lists = [piece.tolist() if isinstance(piece, np.ndarray) else piece for piece in pieces]
    place: dict[Any, int] = {}
    try:
        for cells in lists:
            place.update(dict.fromkeys(cells, 0))
    except TypeError:
        return _not_single(name)
    place = {cell: code for code, cell in enumerate(place)}
    codes = np.concatenate(
        [np.fromiter(map(place.__getitem__, cells), np.int32, len(cells)) for cells in lists]
    )
    distinct = [None if isinstance(cell, float) and cell != cell else cell for cell in place]
    kinds = {type(cell) for cell in distinct if cell is not None}

    if kinds <= {bool, np.bool_}:
        return Values([np.array(distinct, dtype=np.float64)[codes]], boolean=True)
    if all(issubclass(kind, str) for kind in kinds):
        return levels.declared_text(name, levels.factor(codes, distinct))
    if not all(issubclass(kind, (str, numbers.Real, Decimal, np.bool_, *_MOMENTS)) for kind in kinds):
        return _not_single(name)
    texts = [None if cell is None else str(cell) for cell in distinct]
    if all(issubclass(kind, _MOMENTS) for kind in kinds):
        return levels.as_dates(name, levels.factor(codes, texts))
    return spelled(name, pl.Series(texts, dtype=pl.String).gather(codes), Habits())


def _not_single(name: str) -> Unusable:
    return Unusable(
        f"Column {quoted(name)} holds arrays or objects. A cell is a number, text, boolean or null."
    )
