"""The ways in: a file of any format, Python columns, a data frame."""

import re
import struct
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from glmserve.errors import Impossible, Unreadable, Unsupported, quoted
from glmserve.tables.assemble import Draft, assemble
from glmserve.tables.cells import common_length, compact, draft_of
from glmserve.tables.columnar import ARROW_FILE, ARROW_STREAM, read_arrow, read_parquet
from glmserve.tables.content import Content, as_utf8, opened, start_of
from glmserve.tables.delimited import read_delimited
from glmserve.tables.json_data import read_json
from glmserve.tables.series import typed
from glmserve.tables.table import Table
from glmserve.tables.workbook import read_workbook

_FORMATS = "Send CSV, TSV, xlsx, Parquet, Arrow IPC or JSON."
_READERS = {
    b"PAR1\x15": ("Parquet", read_parquet),
    b"PAR1\x19": ("Parquet", read_parquet),
    ARROW_FILE + b"\0": ("Arrow", read_arrow),
    ARROW_STREAM: ("Arrow", read_arrow),
    b"PK\x03\x04": ("xlsx", read_workbook),
}
_REFUSED = {
    b"\x1f\x8b": "is compressed with gzip",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd",
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel workbook",
    b"%PDF-": "is a PDF document",
}
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?(?:(?://|```).*)?\s*(?:\{\s*["}]|\[\s*[\[\]{])')
_BINARY = re.compile(rb"[\x00-\x08]")
DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    pa.ArrowException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    StopIteration,
    ValueError,
)


def read_file(content: bytes | Path) -> Table:
    """The format is told from the content, since names and content types are so often wrong."""
    start = start_of(content, 8)
    for mark, what in _REFUSED.items():
        if start.startswith(mark):
            raise Unsupported("unsupported_format", f"The file {what}. {_FORMATS}")
    name, read = next(
        (known for mark, known in _READERS.items() if start.startswith(mark)), ("text", _read_text)
    )
    try:
        return read(content)
    except DAMAGE as error:
        cause = quoted(str(error).partition("\n")[0])
        detail = f"The file cannot be read as {name}: {cause}. It may be damaged or cut short; save it again."
        raise Unreadable("unreadable_file", detail) from error


def _read_text(content: Content) -> Table:
    unknown = Unsupported(
        "unsupported_format", f"The file is of no known format or encoding. {_FORMATS} Save text as UTF-8."
    )
    try:
        content = as_utf8(content)
    except UnicodeError:
        raise unknown from None
    start = start_of(content, 4096)
    if _BINARY.search(start):
        raise unknown
    if _JSON.match(start):
        with opened(content) as stream:
            return read_json(stream.read())
    return read_delimited(content)


def from_columns(columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> Table:
    """Lists or arrays by name. None and NaN are missing."""
    for name, cells in columns.items():
        if isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) != 1:
            detail = f"Column {quoted(str(name))} must be a sequence with one value per row."
            raise Impossible("invalid_data", detail, "data")
    n_rows = common_length([(str(name), len(cells)) for name, cells in columns.items()])
    return assemble(
        [(str(name), _draft(str(name).strip(), cells)) for name, cells in columns.items()], n_rows
    )


def _draft(name: str, cells: Sequence[Any] | NDArray[Any]) -> Draft:
    if hasattr(cells, "__array__"):
        array = np.asarray(cells)
        if array.dtype.kind in "biuf":
            return typed(name, pl.Series(array))
        cells = (array.astype("M8[us]") if array.dtype.kind == "M" else array).tolist()
    return draft_of(name, [compact(list(cells))])
