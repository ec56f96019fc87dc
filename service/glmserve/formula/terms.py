"""A tree to terms, by R's algebra and in R's order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from glmserve.control import checkpoint, require, settings
from glmserve.errors import Impossible, Notice, quoted
from glmserve.formula.parser import parse
from glmserve.formula.syntax import BASES, FACTORS, Node, column, fault

# An ordered set of terms, each the set of its variables' numbers.
_Terms = dict[frozenset[int], None]

# Variables handled in expanding a formula, per term allowed. It bounds products that mostly repeat.
_EFFORT_PER_TERM = 150
_LONGEST_CACHED = 2_000


@dataclass(frozen=True, eq=False)
class Formula:
    """Each term lists its variables in order of first mention. `mentioned` has removed columns too."""

    response: Node
    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    mentioned: tuple[str, ...]
    has_dot: bool
    notices: tuple[Notice, ...]

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the right side reads."""
        return columns_of((*self.variables, *self.offsets))

    @cached_property
    def learners(self) -> tuple[Node, ...]:
        """The calls that learn from the rows, inner ones first."""
        roots = (*self.variables, *self.offsets, self.response)
        return tuple(
            {
                node.label: node for root in roots if root.children for node in root.walk() if node.learns
            }.values()
        )


def columns_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.columns))


def expand(text: str, dot: Sequence[str] = ()) -> Formula:
    """The formula's terms, with `dot` as the columns that `.` stands for."""
    require("max_formula_length", len(text), "The length of the formula")
    limits = settings()
    build = _expanded if len(text) + len(dot) <= _LONGEST_CACHED else _expanded.__wrapped__
    return build(text, tuple(dot), limits.max_terms, limits.max_formula_depth)


@lru_cache(128)
def _expanded(text: str, dot: tuple[str, ...], max_terms: int, _max_depth: int) -> Formula:
    """The limits are part of the cache's key."""
    try:
        return _Algebra(text, dot, max_terms).formula(*parse(text))
    except RecursionError:
        raise fault(text, 0, "it is nested too deeply. Take out some brackets.") from None


class _Algebra:
    def __init__(self, text: str, dot: tuple[str, ...], max_terms: int) -> None:
        self._text, self._dot, self._max_terms = text, dot, max_terms
        self._variables: list[Node] = []
        self._numbers: dict[str, int] = {}
        self._intercept = True
        self._has_dot = False
        self._effort = 0
        self._notices: dict[str, Notice] = {}

    def formula(self, left: Node, right: Node) -> Formula:
        self._check_response(left)
        found = sorted(self._terms(right, adding=True), key=len)
        terms = [tuple(self._variables[number] for number in sorted(term)) for term in found]
        for term in terms:
            for variable in term:
                if variable.calls("offset"):
                    if len(term) > 1:
                        raise self._fault(variable, "an offset joins no interaction. Add it with '+'.")
                elif len(left.columns) == 1 and left.columns[0] in variable.columns:
                    problem = f"the response {quoted(left.columns[0])} cannot also be a predictor. Remove it."
                    raise self._fault(variable, problem)
        return Formula(
            response=left,
            intercept=self._intercept,
            terms=tuple(term for term in terms if not term[0].calls("offset")),
            offsets=tuple(term[0] for term in terms if term[0].calls("offset")),
            mentioned=columns_of(self._variables),
            has_dot=self._has_dot,
            notices=tuple(self._notices.values()),
        )

    def _fault(self, node: Node, problem: str) -> Impossible:
        return fault(self._text, node.place, problem)

    def _check_response(self, node: Node) -> None:
        self._check_arithmetic(node.children if node.calls("cbind", *FACTORS) else [node])
        if not node.columns:
            raise self._fault(node, "the response must use a column. A name like `2020` needs backticks.")
        if node.calls("cbind") and any(inner.learns for inner in node.walk()):
            raise self._fault(node, "cbind takes counts, which cannot be centred or scaled.")

    def _check_arithmetic(self, roots: Iterable[Node]) -> None:
        """Each must come to one number per row."""
        for node in (node for root in roots for node in root.walk()):
            if node.kind == "dot":
                raise self._fault(node, "'.' stands for terms. Name a column here.")
            if ":" in node.operators:
                raise self._fault(node, "':' joins terms. To multiply numbers, use '*'.")
            if node.calls("cbind"):
                raise self._fault(node, "cbind can only be the whole response.")
            if node.calls("offset", *FACTORS, *BASES):
                raise self._fault(node, f"{node.text}() can only stand on its own among the terms.")

    def _terms(self, node: Node, adding: bool) -> _Terms:
        """`adding` is false under an odd number of minus signs, where 0 and 1 trade meanings."""
        match node.kind:
            case "number":
                if node.label not in ("0", "1"):
                    advice = "Put arithmetic inside I(), and a column name like `2020` between backticks."
                    raise self._fault(node, f"only the numbers 0 and 1 are terms. {advice}")
                self._intercept = (node.label == "1") == adding
                return {}
            case "dot":
                self._has_dot = True
                self._spend(len(self._dot), 10 * len(self._dot))
                return {self._variable(column(name, node.place)): None for name in self._dot}
            case "sign" if node.text == "-":
                self._terms(node.children[0], not adding)
                return {}
            case "group" | "sign":
                return self._terms(node.children[0], adding)
            case "chain" if node.operators[0] in "+-":
                return self._sum(node, adding)
            case "chain" if node.operators[0] == "^":
                return self._power(node, adding)
            case "chain":
                return self._product(node, adding)
        self._check_arithmetic(node.children if node.calls("offset", *FACTORS, *BASES) else [node])
        return {self._variable(node): None}

    def _variable(self, node: Node) -> frozenset[int]:
        number = self._numbers.setdefault(node.label, len(self._variables))
        if number == len(self._variables):
            self._variables.append(node)
        return frozenset([number])

    def _sum(self, node: Node, adding: bool) -> _Terms:
        total: _Terms = {}
        for operator, operand in zip(("+", *node.operators), node.children, strict=True):
            terms = self._terms(operand, adding == (operator == "+"))
            if operator == "+":
                total |= terms
            else:
                for term in terms:
                    total.pop(term, None)
            self._spend(len(total), len(terms))
        return total

    def _operand(self, node: Node, adding: bool) -> _Terms:
        if node.kind in ("number", "sign"):
            raise self._fault(
                node, "among terms, '*', '/', ':' and '^' cross them. Put arithmetic inside I()."
            )
        return self._terms(node, adding)

    def _product(self, node: Node, adding: bool) -> _Terms:
        left = self._operand(node.children[0], adding)
        for operator, operand in zip(node.operators, node.children[1:], strict=True):
            right = self._operand(operand, adding)
            if operator == ":":
                left = self._cross(left, right)
            elif operator == "*":
                left = left | right | self._cross(left, right)
            else:
                left = left | self._cross({frozenset[int]().union(*left): None}, right)
            self._spend(len(left), sum(map(len, left)))
        return left

    def _power(self, node: Node, adding: bool) -> _Terms:
        base, exponent = node.children
        order = float(exponent.text) if exponent.kind == "number" else 0.0
        if order < 1 or not order.is_integer():
            raise self._fault(exponent, "terms are crossed to a whole order. Put arithmetic inside I().")
        if base.kind in ("column", "call") and order > 1:
            label = node.label[:80]
            message = (
                f"Among terms '^' crosses, so {label} is just its base. For the power, write I({label})."
            )
            self._notices[label] = Notice("power_of_a_term", message)
        result = terms = self._operand(base, adding)
        for _ in range(min(int(order), len(terms)) - 1):
            result = self._cross(terms, result)
        return result

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        crossed: _Terms = {}
        size = sum(map(len, right))
        for one in left:
            crossed |= dict.fromkeys(one | other for other in right)
            self._spend(len(crossed), size + len(one) * len(right))
        return crossed

    def _spend(self, n_terms: int, effort: int) -> None:
        self._effort += effort
        needed = max(n_terms, self._effort // _EFFORT_PER_TERM)
        if needed > self._max_terms:
            require("max_terms", needed, "The expansion of the formula into terms")
        checkpoint()
