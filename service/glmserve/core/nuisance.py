"""The family's own parameters by maximum likelihood: sigma, theta and power."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmserve.arrays import Floats
from glmserve.core.families.family import Family, sizes
from glmserve.core.likelihood import Likelihood, linear_predictor
from glmserve.core.roots import search, solve
from glmserve.core.rows import Chunk, Rows
from glmserve.parts import add_each

# An estimated power stays in here: towards 1 the density turns into spikes.
POWERS = 1.01, 1.99


class Height(NamedTuple):
    """The log-likelihood, and the sigma^2 that it was taken at."""

    log_likelihood: float
    dispersion: float


def height(rows: Rows, family: Family, deviance: float, sigma: float | None) -> Height:
    """With sigma as given or at its best, which depends on the fit through its deviance alone."""
    if family.quasi:
        return Height(math.nan, math.nan)
    dispersion = 1.0
    if family.has_sigma:
        dispersion = _best_dispersion(rows, family, deviance) if sigma is None else sigma * sigma
    if dispersion == 0:
        all_zeros = family.name == "tweedie" and not rows.totals.squares
        return Height(-math.inf if deviance else 0.0 if all_zeros else math.inf, 0.0)
    saturated = rows.chunks.reduce(lambda chunk: family.saturated_total(chunk.outcome, dispersion))
    return Height(saturated - deviance / (2 * dispersion), dispersion)


def log_likelihoods(rows: Rows, family: Family, deviances: Floats, sigma: Floats | float | None) -> Floats:
    """`height` for many deviances. At the best sigma it is smooth in log(deviance), so is interpolated."""
    found = np.where(deviances == np.inf, -np.inf, np.nan)
    if family.has_sigma and sigma is None:
        usable = np.isfinite(deviances) & (deviances > 0)
        found[deviances == 0] = np.inf
        exact = np.vectorize(
            lambda log: height(rows, family, math.exp(log), None).log_likelihood, otypes=[float]
        )
        found[usable] = _interpolated(exact, np.log(deviances[usable]))
        return found
    sigmas, which = np.unique(
        np.broadcast_to(1.0 if sigma is None else sigma, deviances.shape), return_inverse=True
    )
    saturated, dispersion = np.array([height(rows, family, 0.0, each) for each in sigmas.tolist()]).T
    return np.asarray(saturated[which] - deviances / (2 * dispersion[which]))


def _interpolated(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """By a Chebyshev series, if one that needs fewer values than there are points is good to rounding."""
    for degree in (3, 15, 63):
        if len(points) <= 2 * degree or points.min() == points.max():
            break
        series = np.polynomial.Chebyshev.interpolate(function, degree, [points.min(), points.max()])
        if np.abs(series.coef[-2:]).max() <= 1e-13 * np.abs(series.coef).max():
            return np.asarray(series(points))
    distinct, which = np.unique(points, return_inverse=True)
    return function(distinct)[which]


def _best_dispersion(rows: Rows, family: Family, deviance: float) -> float:
    guess = deviance / rows.totals.count
    if family.name in ("gaussian", "inverse_gaussian") or not 0 < guess < math.inf:
        return guess

    def falling(log: float) -> float:
        """Minus the slope of the log-likelihood in log(dispersion), relative to the deviance's share."""
        dispersion = math.exp(log)
        slope = rows.chunks.reduce(
            lambda chunk: chunk.outcome.counted(
                family.saturated_slope(chunk.outcome.response, sizes(chunk.outcome), dispersion)
            )
        )
        ratio = -2 * slope * dispersion / deviance
        return math.log(ratio) if ratio > 0.1 else math.log(0.1) + ratio - 0.1

    log = math.log(guess)
    return math.exp(solve(falling, search(log, 1.0, log - 40, log + 40, 1e-9)))


def best_shape(
    likelihood: Likelihood, coefficients: Floats, refit: Callable[[Family], Floats], sigma: float | None
) -> Family:
    """Theta or power, from the fit at the family's default. `refit` gives the best coefficients for another.

    The profile's slope is the partial slope at the refitted coefficients, taken by central differences.
    """
    family, rows = likelihood.family, likelihood.rows
    is_theta = family.shape_name == "theta"

    def shaped(position: float) -> Family:
        return replace(family, shape=math.exp(position) if is_theta else position)

    def heights(families: list[Family], coefficients: Floats) -> list[float]:
        """At the first one's sigma."""
        domains = [replace(likelihood.domain, family=each) for each in families]

        def deviances(chunk: Chunk) -> tuple[float, ...]:
            outcome = chunk.outcome
            predictor = linear_predictor(chunk.matrix(), outcome, coefficients)
            return tuple(
                2 * float(outcome.total(each.terms(outcome.response, predictor).loss)) for each in domains
            )

        found, scale = list[float](), sigma
        for each, deviance in zip(families, rows.chunks.reduce(deviances, add_each), strict=True):
            value, dispersion = height(rows, each, max(deviance, 0.0), scale)
            found, scale = [*found, value], math.sqrt(dispersion)
        return found

    def slopes(position: float) -> tuple[float, float]:
        step = 1e-4 if is_theta else 1e-5
        families = [shaped(position + each) for each in (0, -step, step)]
        middle, before, after = heights(families, refit(families[0]))
        return (before - after) / (2 * step), (2 * middle - before - after) / step**2

    def climbed(start: float, low: float, high: float) -> float:
        known = {start: slopes(start)}
        steps = search(start, known[start][1], low, high, 1e-8 if is_theta else 1e-9)
        return solve(lambda position: (known.get(position) or slopes(position))[0], steps)

    if not is_theta:
        power = climbed(1.5, *POWERS)
        return shaped(1.5 if math.isnan(power) else min(max(power, POWERS[0]), POWERS[1]))

    poisson, top = shaped(math.inf), math.log(1e8 * max(likelihood.domain.mean, 1.0))
    level = heights([poisson], coefficients)[0]
    squares, excess = rows.chunks.reduce(_spread(likelihood, coefficients), add_each)
    starts = [min(math.log(squares / excess), top - 1)] if excess > 0 and squares > 0 else []
    if not starts and rows.small and squares > 0:
        # The profile falls away from the Poisson fit, yet may have a higher peak further on.
        starts = [log for log in (4.0, 2.0, 0.0, -2.0) if slopes(log)[0] > 0][-1:]
    for start in starts:
        log = climbed(start, -30.0, top)
        if math.isfinite(log) and (excess > 0 or heights([shaped(log)], refit(shaped(log)))[0] > level):
            return shaped(log)
    return poisson


def _spread(likelihood: Likelihood, coefficients: Floats) -> Callable[[Chunk], tuple[float, float]]:
    """Sums of mean^2 and of (y - mean)^2 - y, the score at the Poisson fit. Their ratio estimates theta."""
    domain = likelihood.domain

    def sums(chunk: Chunk) -> tuple[float, float]:
        outcome = chunk.outcome
        mean = domain.means(linear_predictor(chunk.matrix(), outcome, coefficients))
        excess = np.square(outcome.response - mean) - outcome.response
        return float(outcome.total(mean * mean)), float(outcome.total(excess))

    return sums
