"""A polars column to a draft: by its type where it has one, by its spelling where it has none."""

import re
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from glmserve.errors import listed, quoted
from glmserve.tables import levels
from glmserve.tables.assemble import EXACT_INTEGERS, Draft, Values
from glmserve.tables.table import Labels, Unusable

_MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_MISSING_NUMBER = sorted({"", ".", "none", "#na", "\\n", *map(str.lower, _MISSING_TEXT)})
_CODE = re.compile(r"[A-Z]{2,5}")
_SLICE = 100_000


@dataclass(frozen=True)
class Habits:
    """What the rest of a file shows about its cells. One that quotes its text, as R does, leaves NA bare."""

    decimal_comma: bool = False
    quotes_text: bool = False


def typed(name: str, series: pl.Series) -> Draft:
    """A column of Parquet, Arrow or a data frame."""
    kind = series.dtype
    if (kind.is_integer() or kind.is_decimal()) and _merges(series):
        return levels.as_identifiers(name, labels_of(series))
    if kind.is_numeric() or kind in (pl.Boolean, pl.Null):
        return values_of(series)
    if kind == pl.String:
        return levels.declared_text(name, labels_of(series))
    if kind in (pl.Categorical, pl.Enum):
        return levels.examined(name, labels_of(series))
    if kind.is_temporal():
        return levels.as_dates(name, labels_of(series.dt.to_string()))
    return other_type(name, kind)


def other_type(name: str, kind: object) -> Unusable:
    return Unusable(f"Column {quoted(name)} has the type {quoted(str(kind))}. Use numbers, text or booleans.")


def values_of(series: pl.Series) -> Values:
    """Null becomes NaN; chunks that are float64 already are not copied."""
    chunks = series.cast(pl.Float64).get_chunks()
    return Values([chunk.to_numpy() for chunk in chunks], series.dtype == pl.Boolean)


def labels_of(series: pl.Series) -> Labels:
    """Each distinct spelling as a level. Slices let other threads run between them."""
    text = series.cast(pl.String)
    spellings = text.drop_nulls().unique()
    stripped = spellings.str.strip_chars()
    distinct = stripped.filter(stripped != "").unique().sort()
    text = text if stripped.equals(spellings) else text.str.strip_chars()
    places = pl.Series(np.arange(len(distinct), dtype=np.int32))
    codes = text.replace_strict(distinct, places, default=-1, return_dtype=pl.Int32)
    slices = (distinct.slice(start, _SLICE).to_list() for start in range(0, len(distinct), _SLICE))
    return Labels(codes.to_numpy(), tuple(chain.from_iterable(slices)))


def spelled(name: str, series: pl.Series, habits: Habits) -> Draft:
    """Cells as people type them: numbers, true and false, or text."""
    text = series.str.strip_chars()
    start = text.drop_nulls().head(1000)
    if len(start) == 1000 and start.str.contains(r"^\pL").all() and _all_words(text):
        return _words(name, labels_of(text), habits)

    numbers = text.cast(pl.Float64, strict=False)
    odd = text.filter(numbers.is_null()).drop_nulls().unique()
    absent = odd.str.to_lowercase().is_in(_MISSING_NUMBER)
    present = text.set(text.is_in(odd.filter(absent).implode()), None) if absent.any() else text
    if absent.all() and not habits.decimal_comma:
        return _numbers(name, present, numbers)
    if odd.filter(~absent).str.to_lowercase().is_in(["true", "false"]).all() and numbers.is_null().all():
        return values_of(present.str.to_lowercase() == "true")

    by_point, by_comma = _reading(present, ".", ","), _reading(present, ",", ".")
    usual, other = (by_comma, by_point) if habits.decimal_comma else (by_point, by_comma)
    complete = [reading for reading in (usual, other) if reading.null_count() == present.null_count()]
    if len(complete) == 2:
        grouped = (usual != other) & present.str.contains("." if habits.decimal_comma else ",", literal=True)
        if grouped.any():
            what = f"holds {_first(present, grouped)}, where the mark may be for thousands or for decimals"
            return levels.doubted(name, labels_of(present), what, "Save it without thousands separators")
    if complete:
        return _numbers(name, present, complete[0])

    stray = min(usual, other, key=pl.Series.null_count).is_null() & present.is_not_null()
    notes = present.filter(stray)
    if 2 * len(notes) <= present.count() or 2 * notes.n_unique() < present.drop_nulls().n_unique():
        what = f"holds numbers, but also {_first(present, stray)}"
        return levels.doubted(name, labels_of(present), what, "Correct or empty such cells")
    return _words(name, labels_of(text), habits)


def _all_words(text: pl.Series) -> bool:
    """A short cut past the readings as numbers, for long columns that plainly hold none."""
    distinct = text.drop_nulls().unique()
    return not distinct.str.contains(r"(?i)^(\PL|$|(true|false|inf|infinity)$)").any() and not (
        distinct.str.to_lowercase().is_in(_MISSING_NUMBER).all()
    )


def _reading(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    """The numbers under one convention, null where a cell does not follow it."""
    separator = rf"[{thousands}\s'\u2019]"
    text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{decimal}]\d*)?$")
    if grouped.any():
        text = text.str.replace_all(separator, "").zip_with(grouped, text)
    text = text.set(text.str.contains(thousands, literal=True), None)
    return text.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)


def _numbers(name: str, text: pl.Series, numbers: pl.Series) -> Draft:
    if is_long(numbers):
        whole = text.str.contains(r"^[-+]?\d+$").all()
        if whole and text.n_unique() > numbers.n_unique():
            return levels.as_identifiers(name, labels_of(text))
    return values_of(numbers)


def _words(name: str, labels: Labels, habits: Habits) -> Labels:
    """Among codes such as DE and ZA, NA is one more, unless the file marks it as missing by its quotes."""
    missing = [level for level in _MISSING_TEXT if level in labels.levels]
    others = (level for level in labels.levels if level not in missing)
    if "NA" in missing and not habits.quotes_text and all(map(_CODE.fullmatch, others)):
        missing.remove("NA")
    if missing:
        labels = levels.factor(labels.codes, [None if level in missing else level for level in labels.levels])
        if not habits.quotes_text:
            remark = (
                f"In column {quoted(name)}, {listed(missing)} is read as missing. "
                "If it is a real level, spell it another way."
            )
            labels = replace(labels, remark=remark)
    return levels.examined(name, levels.keeping_na(name, labels))


def is_long(series: pl.Series) -> bool:
    """Whether some value lies where float64 no longer holds every whole number."""
    ends = np.array([series.min(), series.max()], dtype=np.float64)
    return bool((np.abs(ends) >= EXACT_INTEGERS).any())


def _merges(series: pl.Series) -> bool:
    return is_long(series) and series.n_unique() > series.cast(pl.Float64).n_unique()


def _first(text: pl.Series, where: pl.Series) -> str:
    row = int(where.arg_true()[0])
    return f"{quoted(text[row])} in row {row + 1}"
