"""The tree that a formula parses to, and the functions that it may call."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from glmserve.errors import Impossible, quoted

NAME = r"(?!\.?[0-9])(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
_PLAIN = re.compile(NAME)

POINTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")
FACTORS = ("factor", "C")
BASES = ("poly", "bs", "ns")
LEARNT = ("center", "scale", *BASES)
FUNCTIONS = (*FACTORS, "I", *POINTWISE, *LEARNT, "offset", "cbind")


@dataclass(frozen=True, eq=False)
class Node:
    """`label` spells the node as R would, and identifies it; `text` is a column, function, number or sign.

    A chain holds operands of one precedence side by side, so that long sums nest no deeper than short ones.
    """

    kind: Literal["column", "number", "dot", "group", "sign", "chain", "call"]
    text: str
    label: str
    place: int
    children: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()
    options: Mapping[str, int] = field(default_factory=dict)

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.text in functions

    def walk(self) -> Iterator["Node"]:
        """Every node, inner ones first."""
        for child in self.children:
            yield from child.walk()
        yield self

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.text,) if self.kind == "column" else self._inner_columns

    @cached_property
    def _inner_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.text for node in self.walk() if node.kind == "column"))

    @property
    def name(self) -> str:
        """As replies show it: a column on its own has no backticks."""
        return self.text if self.kind == "column" else self.label

    @property
    def width(self) -> int:
        """Columns that a numeric variable makes."""
        return self.options.get("df") or self.options.get("degree", 1)

    @property
    def learns(self) -> bool:
        return self.calls(*LEARNT) and not self.options.get("raw")


def column(name: str, place: int = 0) -> Node:
    plain = name != "." and _PLAIN.fullmatch(name)
    label = name if plain else "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    return Node("column", name, label, place)


def spelling(number: float) -> str:
    """The shortest text that reads back as the number, a whole one without its point."""
    return repr(float(number) + 0.0).removesuffix(".0")


def fault(formula: str, place: int, problem: str, code: str = "formula_syntax") -> Impossible:
    """An error that points at a place in the formula."""
    before, after = formula[max(0, place - 30) : place].strip(), formula[place : place + 30].strip()
    where = f"at {quoted(after)}" if after else f"after {quoted(before)}"
    return Impossible(code, f"Formula, character {place + 1}, {where}: {problem}", "model.formula")
