"""Text to a tree, with R's precedence. Nothing here is ever evaluated as code."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from glmserve.control import require, settings
from glmserve.errors import Impossible, quoted, suggestion
from glmserve.formula.syntax import FUNCTIONS, NAME, Node, column, fault, spelling

_TOKEN = re.compile(
    rf"(?P<name>{NAME})"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<quoted>`(?:[^`\\]|\\.)*+`)"
    r"|(?P<symbol>\*\*|[-+*/:^~(),]|=(?!=))"
    r"|(?P<stray>\S)",
    re.DOTALL,
)
_PRECEDENCE = (("+", "-"), ("*", "/"), (":",))
_TRUTH = {"true": 1, "t": 1, "false": 0, "f": 0}
_BACKTICKS = "Put a column name with spaces or symbols between backticks, as in `unit price`."
_STRAY = {
    "`": "this backtick is never closed.",
    "|": "random effects are not supported. Enter the grouping as a factor, or cluster the errors by it.",
    **dict.fromkeys("<>=!&", f"formulas make no comparisons. Add the condition as a column. {_BACKTICKS}"),
    **dict.fromkeys("'\"", f"formulas hold no quoted text. {_BACKTICKS}"),
}


class _Option(NamedTuple):
    least: int
    most: int
    default: int | None = None


# What may follow a function's first argument. Only the first option may be given without its name.
_OPTIONS = {
    "poly": {"degree": _Option(1, 100, 1), "raw": _Option(0, 1, 0)},
    "bs": {"df": _Option(1, 1000), "degree": _Option(1, 10, 3)},
    "ns": {"df": _Option(1, 1000, 1)},
}


class _Token(NamedTuple):
    kind: str
    text: str
    place: int


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of the tilde."""
    return _Parser(formula).sides()


def _tokens(formula: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(formula):
        text = match.group()
        if match.lastgroup == "stray":
            problem = _STRAY.get(text, f"{text!r} has no meaning in a formula. {_BACKTICKS}")
            raise fault(formula, match.start(), problem)
        yield _Token(match.lastgroup or "", "^" if text == "**" else text, match.start())
    yield _Token("end", "", len(formula))


class _Parser:
    def __init__(self, formula: str) -> None:
        self._formula = formula
        self._ahead = list(_tokens(formula))[::-1]
        self._depth = 0
        self._deepest = settings().max_formula_depth

    def sides(self) -> tuple[Node, Node]:
        if self._ahead[-1].text in ("~", ""):
            raise self._fault("a formula starts with its response, as in 'y ~ x'.")
        left = self._chain()
        self._expect("~", "'~' between the response and the terms, as in 'y ~ x'")
        right = self._chain()
        self._expect("", "an operator such as '+', or the end")
        return left, right

    def _fault(self, problem: str, place: int | None = None) -> Impossible:
        return fault(self._formula, self._ahead[-1].place if place is None else place, problem)

    def _take(self, *symbols: str) -> _Token | None:
        return self._ahead.pop() if self._ahead[-1].text in symbols else None

    def _expect(self, symbol: str, wanted: str) -> None:
        if not self._take(symbol):
            advice = f" {_BACKTICKS}" if self._ahead[-1].kind in ("name", "number") else ""
            raise self._fault(f"expected {wanted}.{advice}")

    def _chain(self, level: int = 0) -> Node:
        operands: list[Node] = []
        operators: list[str] = []
        while True:
            operands.append(self._chain(level + 1) if level + 1 < len(_PRECEDENCE) else self._signed())
            if not (operator := self._take(*_PRECEDENCE[level])):
                return _chained(operands, operators) if operators else operands[0]
            operators.append(operator.text)

    def _signed(self) -> Node:
        """Every way of nesting passes through here."""
        if self._depth > self._deepest:
            require("max_formula_depth", self._depth, "The nesting of the formula")
        self._depth += 1
        if sign := self._take("+", "-"):
            operand = self._signed()
            node = Node("sign", sign.text, sign.text + operand.label, sign.place, (operand,))
        else:
            node = self._atom()
            if self._take("^"):
                node = _chained([node, self._signed()], ["^"])
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        if self._ahead[-1].kind in ("symbol", "end") and self._ahead[-1].text != "(":
            raise self._fault("expected a column, a number, a function or '('.")
        kind, text, place = self._ahead.pop()
        if kind == "symbol":
            inner = self._chain()
            self._expect(")", f"')' to close the '(' at character {place + 1}")
            return Node("group", "", f"({inner.label})", place, (inner,))
        if kind == "number":
            if math.isinf(float(text)):
                raise self._fault("this number is too large.", place)
            return Node("number", text, spelling(float(text)), place)
        if kind == "quoted":
            return column(re.sub(r"\\([`\\])", r"\1", text[1:-1]), place)
        if text == ".":
            return Node("dot", text, text, place)
        return self._call(text, place) if self._take("(") else Node("column", text, text, place)

    def _call(self, function: str, place: int) -> Node:
        if function not in FUNCTIONS:
            nearest = suggestion({"ln": "log", "s": "ns"}.get(function, function), FUNCTIONS)
            problem = f"there is no function {quoted(function)}. {nearest} {_BACKTICKS}"
            raise fault(self._formula, place, problem, "unknown_function")
        arguments = [self._chain()]
        if function == "cbind":
            self._expect(",", "',' and the failures, as in cbind(successes, failures)")
            arguments.append(self._chain())
        spelt = [argument.label for argument in arguments]
        given: dict[str, int] = {}
        while self._take(","):
            spelt.append(self._option(function, given))
        self._expect(")", f"')' to close the call of {function} at character {place + 1}")
        options = {
            name: option.default
            for name, option in _OPTIONS.get(function, {}).items()
            if option.default is not None
        } | given
        if function == "bs" and options.setdefault("df", options["degree"]) < options["degree"]:
            raise self._fault(f"bs needs a df of at least its degree, {options['degree']}.", place)
        label = f"{function}({', '.join(spelt)})"
        return Node("call", function, label, place, tuple(arguments), options=options)

    def _option(self, function: str, given: dict[str, int]) -> str:
        """Read one option into `given`, and return its spelling."""
        known = _OPTIONS.get(function)
        if known is None:
            advice = (
                " Choose the reference level with model.reference." if function in ("factor", "C") else ""
            )
            raise self._fault(f"{function} takes no further argument.{advice}")
        name, prefix = next(iter(known)), ""
        if len(self._ahead) > 2 and self._ahead[-2].text == "=":
            name = self._ahead[-1].text
            if name not in known:
                raise self._fault(f"{function} has no option {quoted(name)}. {suggestion(name, known)}")
            prefix = f"{name} = "
            del self._ahead[-2:]
        if name in given:
            raise self._fault(f"{function} already has its {name}. Its options are {', '.join(known)}.")
        kind, text, _ = self._ahead[-1]
        least, most, _ = known[name]
        if name == "raw":
            if text.lower() not in _TRUTH:
                raise self._fault("raw is TRUE or FALSE.")
            given[name] = _TRUTH[text.lower()]
            spelt = "TRUE" if given[name] else "FALSE"
        else:
            if kind != "number" or not (float(text).is_integer() and least <= float(text) <= most):
                raise self._fault(f"the {name} of {function} is a whole number from {least} to {most}.")
            given[name] = int(float(text))
            spelt = str(given[name])
        self._ahead.pop()
        return prefix + spelt


def _chained(operands: list[Node], operators: list[str]) -> Node:
    spaced = (f" {operator} " if operator in "+-*" else operator for operator in operators)
    label = operands[0].label + "".join(a + b.label for a, b in zip(spaced, operands[1:], strict=True))
    return Node("chain", "", label, operands[0].place, tuple(operands), tuple(operators))
