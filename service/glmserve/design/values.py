"""Numeric variables, row by row, under transforms that are already learnt."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from glmserve.arrays import Floats
from glmserve.design.bases import b_spline, natural_spline, orthogonal_polynomial
from glmserve.design.mask import Masked
from glmserve.formula.syntax import BASES, POINTWISE, Node
from glmserve.schemas.fitted_model import Transform

Transforms = Mapping[str, Transform]

_POINTWISE: dict[str, Callable[[Floats], Floats]] = {name: getattr(np, name) for name in POINTWISE}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": pow,
}
_LOGARITHM = "A logarithm needs values above 0: leave such rows out, or use log1p for counts."
_ADVICE = {
    **dict.fromkeys(("log", "log2", "log10"), _LOGARITHM),
    "log1p": "It needs values above -1.",
    "sqrt": "A square root needs values of 0 or more.",
}


def numbers(node: Node, part: Masked, transforms: Transforms) -> Floats:
    """One value per row, finite in the retained ones."""
    if node.kind == "column":
        return part.numbers(node.text)
    with np.errstate(all="ignore"):
        values = _evaluate(node, part, transforms)
    return values if node.kind == "call" else _finite(node, part, values)


def columns(node: Node, part: Masked, transforms: Transforms) -> Floats:
    """A numeric variable's columns, one to a row of the result."""
    if not node.calls(*BASES):
        return numbers(node, part, transforms)[None]
    x = numbers(node.children[0], part, transforms)
    with np.errstate(all="ignore"):
        if not node.learns:
            basis = np.array([x**power for power in range(1, node.width + 1)])
        else:
            learnt = transforms[node.label]
            z = standardised(x if part.keep is None else np.where(part.keep, x, learnt.centre), learnt)
            if node.text == "poly":
                basis = orthogonal_polynomial(z, learnt.shifts, learnt.norms)
            elif node.text == "bs":
                basis = b_spline(z, learnt.knots, node.options["degree"])
            else:
                basis = natural_spline(z, learnt.knots)
    _demand_finite(node, part, np.isfinite(basis).all(axis=0))
    return basis


def standardised(x: Floats, learnt: Transform) -> Floats:
    return (x - learnt.centre) / learnt.scale


def _evaluate(node: Node, part: Masked, transforms: Transforms) -> Any:
    """An array, or a scalar where no column takes part."""
    if node.kind == "column":
        return part.numbers(node.text)
    if node.kind == "number":
        return np.float64(node.text)
    values = _evaluate(node.children[0], part, transforms)
    for operator, operand in zip(node.operators, node.children[1:], strict=True):
        values = _OPERATORS[operator](values, _evaluate(operand, part, transforms))
    if node.kind != "call":
        return -values if node.text == "-" else values
    if node.learns:
        values = standardised(values, transforms[node.label])
    elif node.text in _POINTWISE:
        values = _POINTWISE[node.text](values)
    return _finite(node, part, values)


def _finite(node: Node, part: Masked, values: Any) -> Floats:
    filled: Floats = values if np.ndim(values) else np.full(part.table.n_rows, values)
    _demand_finite(node, part, np.isfinite(filled))
    return filled


def _demand_finite(node: Node, part: Masked, finite: Any) -> None:
    advice = _ADVICE.get(
        node.text, "Look for a division by zero, a root of a negative number or an overflow."
    )
    part.demand(finite, node.columns, f"{node.label[:200]} must be finite", advice)
