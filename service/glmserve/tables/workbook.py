"""The first visible sheet of an xlsx workbook that holds a table."""

import logging
import re
import zipfile

import fastexcel
import polars as pl

from glmserve.control import checkpoint, require
from glmserve.errors import Unreadable, Unsupported
from glmserve.tables.content import Content, opened
from glmserve.tables.series import Habits
from glmserve.tables.sheet import SAMPLE_ROWS, decimal_commas, header_row, sheet_table
from glmserve.tables.table import Table

_COLUMN = re.compile(rb""" r=["']([A-Za-z]+)""")
_ROW = re.compile(rb""" r=["'][A-Za-z]*(\d{1,12})""")
_CELL_BYTES = 32

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of every empty column


def read_workbook(content: Content) -> Table:
    _require_room(content)
    book = fastexcel.read_excel(content if isinstance(content, bytes) else content.read_bytes())
    starts = []
    for index in range(len(book.sheet_names)):
        checkpoint()
        start = book.load_sheet(index, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string")
        if start.visible == "visible" and start.height:
            starts.append((index, start))
            if start.width > 1 and start.height > 1:
                return _read_sheet(book, index, start)
    if not starts:
        raise Unreadable("empty_file", "The workbook has no visible sheet with data.")
    return _read_sheet(book, *max(starts, key=lambda found: found[1].height))


def _read_sheet(book: fastexcel.ExcelReader, index: int, start: fastexcel.ExcelSheet) -> Table:
    rows = [[cell or "" for cell in row] for row in start.to_polars().rows()]
    place = header_row(rows)

    def cells(dtypes: fastexcel.DType | None) -> pl.DataFrame:
        checkpoint()
        sheet = book.load_sheet(
            index, header_row=None, skip_rows=place + 1, schema_sample_rows=None, dtypes=dtypes
        )
        return sheet.to_polars()

    frame = cells(None)
    if pl.String in frame.dtypes:
        # Numbers in a column with some text arrive rounded to nine places: read their digits again.
        exact = cells("float")
        frame = frame.with_columns(
            exact[text.name].cast(pl.String).zip_with(rounded, text)
            for text in frame.select(pl.col(pl.String))
            if (
                rounded := (text.cast(pl.Float64, strict=False) != exact[text.name]).fill_null(False)
                & text.str.contains(r"\d")
            ).any()
        )
    return sheet_table(rows[place], frame, Habits(bool(decimal_commas(rows))))


def _require_room(content: Content) -> None:
    """A sheet is held as a full rectangle, so one far cell costs as much as all before it."""
    with opened(content) as stream, zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if not any(member.filename.startswith("xl/") for member in members):
            raise Unsupported(
                "unsupported_format",
                "The file is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx or CSV.",
            )
        require("max_decoded_bytes", sum(member.file_size for member in members), "The unpacked workbook")
        for member in members:
            height, width, tail = 0, 0, b""
            with archive.open(member) as xml:
                while chunk := xml.read(2**20):
                    checkpoint()
                    text, tail = tail + chunk, chunk[-32:]
                    height = max([height, *map(int, set(_ROW.findall(text)))])
                    width = max([width, *map(_column_number, set(_COLUMN.findall(text)))])
                    what = f"The memory in bytes for a sheet that reaches row {height:,} and column {width:,}"
                    require("max_memory_bytes", _CELL_BYTES * height * width, what)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters[:8].upper())))
