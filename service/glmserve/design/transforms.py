"""Learn centres, scales, polynomials and knots from the retained rows, repeated by their frequencies."""

import math
from collections.abc import Iterable

import numpy as np

from glmserve.arrays import Floats
from glmserve.design.bases import orthogonal_polynomial
from glmserve.design.mask import Masked
from glmserve.design.quantiles import Sample, quantiles
from glmserve.design.values import Transforms, numbers, standardised
from glmserve.errors import Impossible
from glmserve.formula.syntax import Node
from glmserve.parts import Parts, add_each
from glmserve.schemas.fitted_model import Transform


def learn_transforms(parts: Parts[Masked], learners: Iterable[Node], count: float) -> dict[str, Transform]:
    """Inner calls come first, so that each can use those before it."""
    learnt: dict[str, Transform] = {}
    for node in learners:
        with np.errstate(all="ignore"):
            learnt[node.label] = _learn(node, _samples(parts, node.children[0], dict(learnt)), count)
    return learnt


def n_knots(node: Node) -> int:
    """A spline's inner knots."""
    return node.width - node.options.get("degree", 1)


def _samples(parts: Parts[Masked], argument: Node, learnt: Transforms) -> Parts[Sample]:
    def sample(part: Masked) -> list[Sample]:
        repeats = None if part.frequencies is None else part.retained(part.frequencies)
        return [(part.retained(numbers(argument, part, learnt)), repeats)]

    return parts.expand(sample)


def _learn(node: Node, samples: Parts[Sample], count: float) -> Transform:
    low, high, total = samples.reduce(
        lambda sample: (sample[0].min(initial=np.inf), sample[0].max(initial=-np.inf), _sum(*sample)),
        lambda a, b: (min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2]),
    )
    if not math.isfinite(total) or not math.isfinite(high - low):
        raise _refusal(node, "has values too large to work with. Divide the column by a power of ten.")
    mean = min(max(total / count, low), high)
    if node.text == "center":
        return Transform(centre=mean, scale=1)
    if low == high:
        raise _refusal(node, "needs values that vary, and all retained rows have the same. Remove the term.")
    if node.text in ("bs", "ns"):
        shares = np.linspace(0, 1, n_knots(node) + 2)[1:-1]
        knots = quantiles(samples, count, shares) if shares.size else shares
        placed = np.sort(np.clip((knots - low) / (high - low), 0, 1))
        return Transform(centre=low, scale=high - low, knots=placed.tolist())
    unit = Transform(centre=mean, scale=high - low)
    if node.text == "poly":
        return _polynomial(node, samples, unit)
    squares = samples.reduce(lambda sample: _sum(standardised(sample[0], unit) ** 2, sample[1]))
    return Transform(centre=mean, scale=max(unit.scale * math.sqrt(squares / (count - 1)), math.ulp(0)))


def _polynomial(node: Node, samples: Parts[Sample], unit: Transform) -> Transform:
    """Stieltjes' procedure: each degree's norm and next shift are two sums over the rows."""
    degree = node.width

    def some_distinct(sample: Sample) -> Floats:
        early = np.unique(sample[0][:1000])
        return (early if len(early) > degree else np.unique(sample[0]))[: degree + 1]

    distinct = len(samples.reduce(some_distinct, lambda a, b: np.union1d(a, b)[: degree + 1]))
    if distinct <= degree:
        raise _refusal(node, f"has only {distinct} distinct values. Ask for a degree below {distinct}.")
    shifts: list[float] = []
    norms: list[float] = []
    for _ in range(degree + 1):
        squares, moment = _moments(samples, unit, tuple(shifts), (*norms, 1.0))
        if not squares > 1e-24:
            raise _refusal(node, "has values too bunched for that degree. Ask for a lower one.")
        shifts.append(moment / squares)
        norms.append(math.sqrt(squares))
    return Transform(centre=unit.centre, scale=unit.scale, shifts=shifts[:-1], norms=norms)


def _moments(
    samples: Parts[Sample], unit: Transform, shifts: tuple[float, ...], norms: tuple[float, ...]
) -> tuple[float, float]:
    def sums(sample: Sample) -> tuple[float, float]:
        z = standardised(sample[0], unit)
        squares = orthogonal_polynomial(z, shifts, norms)[-1] ** 2 if shifts else np.ones_like(z)
        return _sum(squares, sample[1]), _sum(z * squares, sample[1])

    squares, moment = samples.reduce(sums, add_each)
    return squares, moment


def _sum(values: Floats, repeats: Floats | None) -> float:
    return float((values if repeats is None else values * repeats).sum())


def _refusal(node: Node, problem: str) -> Impossible:
    return Impossible("invalid_transform", f"{node.label[:200]} {problem}", "model.formula")
