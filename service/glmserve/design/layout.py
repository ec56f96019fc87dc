"""Which columns each term makes and what they are called, as in R's model.matrix. No rows are needed."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from glmserve.control import checkpoint, require, settings
from glmserve.errors import Impossible, quoted
from glmserve.formula.syntax import BASES, Node
from glmserve.formula.terms import Formula

INTERCEPT = "(Intercept)"
# A name is held, and written out, several times over.
_BYTES_PER_LETTER = 32


class Member(NamedTuple):
    """A variable in a term. A factor's columns are its levels from `first` on: 1 leaves out the reference."""

    node: Node
    width: int
    first: int | None


class Term(NamedTuple):
    """Its columns are the products of its members' columns, the first member varying fastest."""

    label: str
    columns: range
    variables: frozenset[str]
    is_factor: bool
    members: tuple[Member, ...]


class Layout(NamedTuple):
    """The terms again by how they are built: columns as they are, with their places, and the others."""

    names: tuple[str, ...]
    intercept: bool
    terms: tuple[Term, ...]
    plain: Mapping[str, int]
    computed: tuple[Term, ...]
    coded: tuple[Term, ...]


def lay_out(formula: Formula, levels: Mapping[str, Sequence[str]]) -> Layout:
    """`levels` has the factors by label, each with its reference first."""
    if levels or len(formula.terms) > 500:
        return _layout(formula, levels)
    return _numeric_layout(formula, settings().max_coefficients)


def first_levels(formula: Formula, factors: Collection[str]) -> list[list[int | None]]:
    """A factor drops its reference where the rest of its term lies within an earlier term, or is empty.

    Without an intercept, the first factor of all keeps it.
    """
    if not factors:
        return [[None] * len(term) for term in formula.terms]
    earlier: dict[Node, list[frozenset[Node]]] = {}
    lacks_constant = not formula.intercept
    coding = []
    for term in formula.terms:
        whole = frozenset(term)
        firsts: list[int | None] = []
        for node in term:
            if node.label not in factors:
                firsts.append(None)
                continue
            rest = whole - {node}
            candidates = min((earlier.get(other, []) for other in rest), key=len, default=[rest])
            firsts.append(int(not lacks_constant and any(map(rest.issubset, candidates))))
            lacks_constant = False
            checkpoint()
        for node in term:
            earlier.setdefault(node, []).append(whole)
        coding.append(firsts)
    return coding


@lru_cache(128)
def _numeric_layout(formula: Formula, _max_coefficients: int) -> Layout:
    """Without factors the layout follows from the formula alone. The limit is part of the cache's key."""
    return _layout(formula, {})


def _layout(formula: Formula, levels: Mapping[str, Sequence[str]]) -> Layout:
    terms: list[Term] = []
    width = int(formula.intercept)
    for nodes, firsts in zip(formula.terms, first_levels(formula, levels), strict=True):
        members = tuple(
            Member(node, node.width if first is None else len(levels[node.label]) - first, first)
            for node, first in zip(nodes, firsts, strict=True)
        )
        start, width = width, width + math.prod(member.width for member in members)
        label, variables = ":".join(node.name for node in nodes), frozenset(node.label for node in nodes)
        terms.append(Term(label, range(start, width), variables, None not in firsts, members))
    require("max_coefficients", width, "The number of coefficients")
    longest = {label: max(map(len, names)) for label, names in levels.items()}
    letters = sum(
        len(term.columns) * (len(term.label) + sum(longest.get(label, 0) for label in term.variables))
        for term in terms
    )
    require("max_memory_bytes", _BYTES_PER_LETTER * letters, "The memory for the coefficients' names")
    names = [INTERCEPT] * formula.intercept
    plain, computed, coded = {}, [], []
    for term in terms:
        backwards = [_names(member, levels) for member in reversed(term.members)]
        names += [":".join(reversed(each)) for each in itertools.product(*backwards)]
        if any(member.first is not None for member in term.members):
            coded.append(term)
        elif len(term.members) == 1 and term.members[0].node.kind == "column":
            plain[term.label] = term.columns.start
        else:
            computed.append(term)
    _require_distinct(names)
    _require_distinct([term.label for term in terms])
    return Layout(tuple(names), formula.intercept, tuple(terms), plain, tuple(computed), tuple(coded))


def _names(member: Member, levels: Mapping[str, Sequence[str]]) -> list[str]:
    node, width, first = member
    if first is not None:
        return [f"{node.name}[{level}]" for level in levels[node.label][first:]]
    if node.calls(*BASES) and width > 1:
        return [f"{node.name}[{number}]" for number in range(1, width + 1)]
    return [node.name]


def _require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        detail = f"Two parts of the model would be called {quoted(name)}. Rename the column behind one."
        raise Impossible("repeated_name", detail, "model.formula")
