"""Factors: the levels that the rows hold, and each partition's codes in terms of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmserve.arrays import Floats, Ints
from glmserve.design.mask import Masked
from glmserve.design.values import Transforms, numbers
from glmserve.errors import Impossible, quoted, suggestion
from glmserve.formula.syntax import FACTORS, Node, spelling
from glmserve.parts import Parts
from glmserve.schemas.model import LevelName
from glmserve.tables.table import Labels

_TRUTH = ("false", "true")
# Whole numbers within this range of one another are their own codes, and need no sorting.
_NARROW = 4096


class Codes(NamedTuple):
    """A partition's own coding. A row that is not retained may hold any code."""

    codes: Ints
    values: Sequence[str] | Sequence[bool] | Floats

    def present(self, part: Masked) -> Ints:
        """The codes of the retained rows. The first rows often show all there are."""
        codes, size = part.retained(self.codes), len(self.values)
        counts = np.bincount(codes[:20_000], minlength=size)
        return np.flatnonzero(counts if counts.all() else np.bincount(codes, minlength=size))


class Found(NamedTuple):
    """The distinct values of a factor."""

    texts: frozenset[str]
    numbers: Floats

    @staticmethod
    def nothing() -> "Found":
        return Found(frozenset(), np.empty(0))

    def joined(self, other: "Found") -> "Found":
        return Found(self.texts | other.texts, np.union1d(self.numbers, other.numbers))

    @property
    def size(self) -> int:
        return len(self.texts) + len(self.numbers)

    def levels(self) -> list[str]:
        """In numeric order, or in code-point order if any is a text."""
        names = [spelling(number) for number in self.numbers.tolist()]
        return sorted(self.texts.union(names)) if self.texts else names


class Levels:
    """Finds a value among levels. A number or a boolean matches the level that spells it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(names)}

    def place(self, value: LevelName) -> int | None:
        if isinstance(value, str):
            return self._places.get(value)
        exact = self._places.get(spelt(value))
        if exact is not None:
            return exact
        alike = self._by_meaning.get(value, [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_meaning(self) -> dict[float, list[int]]:
        places: dict[float, list[int]] = {}
        for name, place in self._places.items():
            with suppress(ValueError):
                meaning = _TRUTH.index(name.lower()) if name.lower() in _TRUTH else float(name)
                places.setdefault(meaning, []).append(place)
        return places


def spelt(value: LevelName) -> str:
    if isinstance(value, bool):
        return _TRUTH[value]
    return spelling(value) if isinstance(value, float) else str(value)


def subject(node: Node) -> Node:
    """What a factor is made of: `x` for both `x` and `factor(x)`."""
    return node.children[0] if node.calls(*FACTORS) else node


def own_codes(node: Node, part: Masked, transforms: Transforms) -> Codes:
    """Text keeps the table's codes."""
    node = subject(node)
    if node.kind == "column":
        found = part.column(node.text)
        if isinstance(found, Labels):
            return Codes(found.codes, found.levels)
        if found.boolean:
            return Codes((found.values == 1).astype(np.int8), (False, True))
    values = numbers(node, part, transforms)
    kept = part.retained(values)
    if not kept.size:
        return Codes(np.zeros(len(values), np.int8), np.zeros(1))
    low, high = float(kept.min()), float(kept.max())
    if part.keep is not None:
        values = np.where(part.keep, values, low)
    if high - low < min(_NARROW, len(values)) and abs(low) < 2**30:
        whole = values.astype(np.int32)
        if (whole == values).all():
            whole -= int(low)
            return Codes(whole, np.arange(low, high + 1))
    distinct, codes = np.unique(values, return_inverse=True)
    return Codes(codes, distinct)


def find_values(parts: Parts[Masked], nodes: Sequence[Node], transforms: Transforms) -> list[Found]:
    """The distinct values of each factor in the retained rows, in one pass."""

    def distinct(node: Node, part: Masked) -> Found:
        own = own_codes(node, part, transforms)
        present = own.present(part)
        if isinstance(own.values, np.ndarray):
            return Found(frozenset(), own.values[present])
        return Found(frozenset([spelt(own.values[code]) for code in present.tolist()]), np.empty(0))

    if not nodes:
        return []
    return parts.reduce(
        lambda part: [distinct(node, part) for node in nodes], lambda a, b: list(map(Found.joined, a, b))
    )


def placed(node: Node, levels: Sequence[str], part: Masked, transforms: Transforms) -> tuple[Ints, Ints]:
    """The partition's own codes, and the level of each code, -1 for a code that no retained row has."""
    own, known = own_codes(node, part, transforms), Levels(levels)
    places = np.full(max(len(own.values), 1), -1)
    for code in own.present(part).tolist():
        value = own.values[code]
        place = known.place(value)
        if place is None:
            row = part.table.first_row + int(part.among_retained(own.codes == code)[0])
            detail = (
                f"In row {row + 1}, {quoted(subject(node).name)} has the level {quoted(spelt(value))}, "
                f"which the model does not know. {suggestion(spelt(value), filter(None, levels))}"
            )
            raise Impossible("unseen_level", detail, "data")
        places[code] = place
    return own.codes, places


def per_row(codes: Ints, lookup: Ints) -> Ints:
    """Whatever code a dropped row holds, it gets some entry."""
    return lookup.take(codes, mode="clip")


def grouping(node: Node, found: Found) -> Callable[[Masked], Ints]:
    """Codes from 0 that mean the same in every partition."""
    if found.texts:
        levels = found.levels()
        return lambda part: per_row(*placed(node, levels, part, {}))

    def codes(part: Masked) -> Ints:
        own = own_codes(node, part, {})
        if not isinstance(own.values, np.ndarray):
            return own.codes
        return per_row(own.codes, np.searchsorted(found.numbers, own.values))

    return codes
