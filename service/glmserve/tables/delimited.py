"""CSV and its kin. The first rows show the layout; polars reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from glmserve.control import checkpoint, require
from glmserve.errors import Unreadable
from glmserve.tables.assemble import require_room
from glmserve.tables.content import Content, chunks, opened, size_of
from glmserve.tables.levels import NUMBER
from glmserve.tables.series import Habits, is_long
from glmserve.tables.sheet import SAMPLE_ROWS, decimal_commas, empty_rows, header_row, sheet_table
from glmserve.tables.table import Table

_SEPARATORS = "\t;|, "
_SAMPLE_CHARACTERS = 2**16
_LONGEST_LINE = 2**24


@dataclass(frozen=True)
class _Layout:
    """The header ends on line `skipped`; `sample` is the first rows below it."""

    separator: str
    header: list[str]
    skipped: int
    sample: list[list[str]]
    merit: tuple[bool, float]


@dataclass(frozen=True)
class _Survey:
    """Lines below the header, and whether NA occurs anywhere, and anywhere in quotes."""

    n_rows: int
    has_na: bool
    quoted_na: bool


def read_delimited(content: Content) -> Table:
    """`content` is UTF-8."""
    lines = _first_lines(content)
    candidates = [mark for mark in _SEPARATORS if mark == "," or any(mark in line for line in lines)]
    layout = max((_layout(lines, separator) for separator in candidates), key=lambda layout: layout.merit)
    named = any(map(str.isalpha, lines[0]))
    if named and not layout.merit[0] and all(NUMBER.fullmatch(line) for line in lines[1:] if line.strip()):
        layout = _layout(lines, "\t")  # one column, whose commas are decimal
    survey = _survey(content, layout)
    frame = _read_regular(content, layout, survey) if _is_regular(lines, layout) else None
    if frame is None:
        frame = _read_irregular(content, layout)
    quotes_text = lines[layout.skipped - 1].startswith('"') and not survey.quoted_na
    return sheet_table(layout.header, frame, Habits(_has_decimal_commas(layout), quotes_text))


def _text(content: Content) -> io.TextIOWrapper:
    return io.TextIOWrapper(opened(content), encoding="utf-8-sig", newline="")


def _first_lines(content: Content) -> list[str]:
    lines: list[str] = []
    length = 0
    with _text(content) as text:
        while line := text.readline(_LONGEST_LINE):
            lines.append(line)
            length += len(line)
            if len(lines) >= SAMPLE_ROWS or (length > _SAMPLE_CHARACTERS and len(lines) > 12):
                break
            require("max_columns", max(map(line.count, _SEPARATORS[:-1])), "The number of columns")
    return lines


def _records(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line it ends on. Spaces around cells, quoted ones too, do not count."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    else:
        padding = re.compile(rf'" +(?=[{separator}\r\n]|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for record in reader:
            line = reader.line_num
            yield line, record
    except csv.Error as error:
        detail = f"Line {line + 1} cannot be read ({error}). Close its quotes, and double inner ones."
        raise Unreadable("unreadable_file", detail) from None


def _layout(lines: list[str], separator: str) -> _Layout:
    """A separator's merit: whether it gives a header of names, and the share of rows of one width."""
    ends, rows = [0], [list[str]()]
    for end, record in _records(lines, separator, strict=False):
        ends.append(end)
        rows.append(record)
    widths = Counter(len(row) for row in reversed(rows) if row and not row[0].startswith("#"))
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    rows = [[] if row and row[0].startswith("#") and len(row) != width else row for row in rows]
    place = header_row(rows)
    header, sample = rows[place], [row for row in rows[place + 1 :] if row]
    if len(header) == width - 1 and _has_row_names(sample, lines[ends[place] - 1], separator):
        header = ["", *header]
    header = header + [""] * (width - len(header)) if all(not row[-1] for row in sample) else header
    share = count / widths.total() if width > 1 else 0
    numbers = [bool(NUMBER.fullmatch(name)) for name in header]
    names = not any(numbers) or (not all(numbers) and not any(rows[:place]))
    # A quote that opens after another separator shows that this one cuts through a quoted name.
    names = names and not any(f'{mark}"' in name for name in header for mark in _SEPARATORS[:-1])
    # Spaces also occur inside and around cells, so they must split nearly every row alike, and do best.
    least, weight = (0.9, 0.8) if separator == " " else (0.3, 1)
    merit = (names and len(header) > 1 and share > least, weight * share)
    return _Layout(separator, header, ends[place], sample, merit)


def _has_row_names(sample: list[list[str]], header: str, separator: str) -> bool:
    """R's write.table starts each row with its name, and gives that column no heading."""
    distinct = len({row[0] for row in sample}) == len(sample)
    return distinct and any(row[-1] for row in sample) and (separator in "\t " or header.startswith('"'))


def _has_decimal_commas(layout: _Layout) -> bool:
    """Where no cell shows it, semicolons stand for decimal commas."""
    shown = decimal_commas(layout.sample)
    return layout.separator == ";" if shown is None else shown


def _survey(content: Content, layout: _Layout) -> _Survey:
    """Too many lines are refused as soon as they are seen."""
    n_rows, has_na, quoted_na, last = -layout.skipped, False, False, b""
    for chunk in chunks(content):
        n_rows += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        require_room(n_rows, len(layout.header))
        if b"A" in chunk or b"A" in last:
            text = last + chunk
            has_na = has_na or b"NA" in text
            quoted_na = quoted_na or (b'"' in text and b'"NA"' in text)
        last = chunk[-3:]
    return _Survey(n_rows + (not last.endswith(b"\n")), has_na, quoted_na)


def _is_regular(lines: list[str], layout: _Layout) -> bool:
    """Whether polars splits the file as the sample was split. It takes 'x^' for the start of zlib data."""
    padded = (f'{layout.separator} "', f'" {layout.separator}')
    odd = any(line.endswith("\r") or ('"' in line and any(mark in line for mark in padded)) for line in lines)
    return not odd and layout.separator != " " and bool(layout.sample) and not lines[0].startswith("x^")


def _read_regular(content: Content, layout: _Layout, survey: _Survey) -> pl.DataFrame | None:
    """One row per line, or None. Columns that start as numbers are tried as numbers, which is fastest."""
    width, n_rows = len(layout.header), survey.n_rows
    commas = _has_decimal_commas(layout)
    numeric = {
        place
        for place, cells in enumerate(
            zip(*(row for row in layout.sample[:30] if len(row) == width), strict=True)
        )
        if all(NUMBER.fullmatch(cell) for cell in cells if cell not in ("", "NA"))
        and not any(("." if commas else ",") in cell for cell in cells)
        and (not commas or any("," in cell for cell in cells))
    }

    def read(numbers: set[int]) -> pl.DataFrame | None:
        checkpoint()
        needed = size_of(content) + 16 * n_rows * (2 * width - len(numbers))
        require("max_memory_bytes", needed, "The memory in bytes for reading the file")
        try:
            return pl.read_csv(
                content,
                has_header=False,
                separator=layout.separator,
                skip_lines=layout.skipped,
                schema={
                    f"column_{place}": pl.Float64 if place in numbers else pl.String for place in range(width)
                },
                decimal_comma=commas and layout.separator != ",",
                null_values={f"column_{place}": "NA" for place in numbers} if survey.has_na else None,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return None

    frame = read(numeric)
    # Once NA is null, a row of NA, which counts, looks like an empty row, which does not.
    if numeric and (frame is None or (survey.has_na and empty_rows(frame).any())):
        frame = read(set())
    elif frame is not None and (long := {place for place in numeric if is_long(frame.to_series(place))}):
        frame = read(numeric - long)
    return frame if frame is not None and frame.height == n_rows else None


def _read_irregular(content: Content, layout: _Layout) -> pl.DataFrame:
    """Record by record: slower, but it takes padding, stray quotes and short rows, and names a bad line."""
    width = len(layout.header)
    schema = {str(place): pl.String for place in range(width)}
    frames, n_rows = [pl.DataFrame(schema=schema)], 0
    with _text(content) as text:
        lines = ("\n" if place < layout.skipped else line for place, line in enumerate(text))
        rows = (
            _fitted(*record, width) for record in _records(lines, layout.separator, strict=True) if record[1]
        )
        while batch := list(islice(rows, 100_000 // width + 100)):
            checkpoint()
            n_rows += len(batch)
            require_room(n_rows, width)
            frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(frames)


def _fitted(line: int, record: list[str], width: int) -> list[str]:
    if len(record) == width:
        return record
    if any(cell.strip() for cell in record[width:]):
        raise Unreadable(
            "ragged_row",
            f"Line {line} has {len(record)} cells, but the header has {width}. "
            "Put quotes around a cell that holds the separator, or name every column.",
        )
    return record[:width] + [""] * (width - len(record))
