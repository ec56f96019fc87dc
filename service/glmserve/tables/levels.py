"""Text to a factor, with what is doubtful about it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmserve.arrays import Ints
from glmserve.errors import quoted
from glmserve.tables.table import Labels

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d:?\d\d))?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[ -]?{_MONTH}[ -]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"(?:{_DAY})(?:(?:t|,? ){_CLOCK})?|{_CLOCK}", re.IGNORECASE)
_AMOUNT = re.compile(r"[-+(]?(?:[$€£¥₹]\s?-?\d[\d.,\s]*\)?|\d[\d.,\s]*[%$€£¥₹]\)?)")
_MEASURE = re.compile(r"[-+]?\d+(?:[.,]\d+)? ?(?:[^\W\d]|[°/]){1,6}")
NUMBER = re.compile(r"\s*[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*")
_UNSEEN = re.compile("[\u200b\u200e\u200f\ufeff\xad]")
_SAMPLE = 200
_MOST_DOSES = 20  # so few amounts with a unit, such as '5 mg', may well be meant as levels
_MOST_TYPED_LEVELS = 100_000  # more are identifiers, in which case counts


def factor(codes: Ints, texts: Sequence[str | None]) -> Labels:
    """Rows hold `texts[code]`. Outer spaces do not count, and an empty text is missing, as is the code -1."""
    stripped = [text.strip() if text else "" for text in texts]
    levels = sorted(filter(None, dict.fromkeys(stripped)))
    place = {level: code for code, level in enumerate(levels)}
    recode = np.array([*(place.get(text, -1) for text in stripped), -1], dtype=np.int32)
    return Labels(recode[codes], tuple(levels))


def doubted(name: str, labels: Labels, what: str, remedy: str) -> Labels:
    """The column, refused as a predictor unless it is asked for as a factor."""
    written = name if name.isidentifier() else f"`{name}`"
    doubt = f"Column {quoted(name)} {what}. {remedy}, or write factor({written}) to use its values as levels."
    return replace(labels, doubt=doubt)


def cell(labels: Labels, code: int) -> str:
    """A level and the first row that holds it, for a message."""
    row = f" in row {int(np.argmax(labels.codes == code)) + 1}" if labels.codes.size else ""
    return quoted(labels.levels[code]) + row


def as_dates(name: str, labels: Labels, code: int = 0) -> Labels:
    """Dates have no one right coding: a trend, a season or a level each."""
    if not labels.levels:
        return labels
    what = f"holds dates or times, such as {cell(labels, code)}"
    return doubted(name, labels, what, "Convert them to numbers, such as days since a start")


def as_identifiers(name: str, labels: Labels) -> Labels:
    """Whole numbers that float64 would merge."""
    what = "holds whole numbers too long to tell apart in floating point"
    return doubted(name, labels, what, "Subtract a common start if they are measurements")


def examined(name: str, labels: Labels) -> Labels:
    """Text, with a doubt if it holds dates, amounts or two spellings of one level."""
    if (code := _mostly(_DATE, labels)) is not None:
        return as_dates(name, labels, code)
    if (code := _mostly(_AMOUNT, labels)) is not None:
        what = f"holds numbers with a currency or percent sign, such as {cell(labels, code)}"
        return doubted(name, labels, what, "Save them as plain numbers")
    if len(labels.levels) > _MOST_DOSES and (code := _mostly(_MEASURE, labels)) is not None:
        unit = labels.levels[code].lstrip("+-0123456789., ")
        if _mostly(re.compile(rf"[-+\d., ]+{re.escape(unit)}"), labels) is not None:
            what = f"holds numbers with a unit, such as {cell(labels, code)}"
            return doubted(name, labels, what, "Save them as plain numbers")
    seen: dict[str, int] = {}
    for code, level in enumerate(labels.levels if len(labels.levels) <= _MOST_TYPED_LEVELS else ()):
        plain = level if level.isascii() else _UNSEEN.sub("", unicodedata.normalize("NFKC", level))
        key = plain.casefold().rstrip(".\0")
        if (other := seen.setdefault(key, code)) != code:
            both = f"{cell(labels, other)} and {cell(labels, code)}"
            what = f"has levels that differ only in letter case, a final point or unseen characters: {both}"
            return doubted(name, labels, what, "Spell them alike")
    return labels


def declared_text(name: str, labels: Labels) -> Labels:
    """Text from a format that has types and nulls of its own: a factor, even where it spells numbers."""
    if (code := _mostly(NUMBER, labels)) is not None:
        for place, level in enumerate(labels.levels):
            if not level.lstrip("+-").isdigit() and NUMBER.fullmatch(level):
                what = f"holds numbers as text, such as {cell(labels, place)}"
                return doubted(name, labels, what, "Send them as numbers")
        remark = (
            f"Column {quoted(name)} holds numbers as text, such as {quoted(labels.levels[code])}, "
            "so it is a factor. Send them as numbers to fit a slope."
        )
        return replace(labels, remark=remark)
    return examined(name, keeping_na(name, labels))


def keeping_na(name: str, labels: Labels) -> Labels:
    """Says so where 'NA' stays a level."""
    if "NA" not in labels.levels:
        return labels
    remark = (
        f"In column {quoted(name)}, 'NA' is read as a level. If it means missing, leave those cells empty."
    )
    return replace(labels, remark=remark)


def _mostly(pattern: re.Pattern[str], labels: Labels) -> int | None:
    """The code of a level that matches, if more than half of an even sample of the levels do."""
    sample = range(0, len(labels.levels), len(labels.levels) // _SAMPLE + 1)
    matches = [code for code in sample if pattern.fullmatch(labels.levels[code])]
    return matches[0] if 2 * len(matches) > len(sample) else None
