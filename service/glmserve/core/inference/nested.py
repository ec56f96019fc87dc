"""Smaller models inside a larger one, and the tests between them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from glmserve.control import Stage
from glmserve.core.estimate import Estimate
from glmserve.core.likelihood import Likelihood, Need
from glmserve.core.maximum import Infeasible, maximise
from glmserve.core.problem import Problem


class Test(NamedTuple):
    df: int
    statistic: float
    p_value: float


class Block(NamedTuple):
    """A term's columns, and the variables that it is made of."""

    columns: range
    variables: frozenset[str]


def null_deviance(estimate: Estimate, intercept: bool) -> float:
    """Of the model with the offset and at most an intercept; NaN if that cannot be fitted."""
    rows, link = estimate.problem.rows.constant(intercept), estimate.problem.link
    likelihood, totals = Likelihood(rows, estimate.family, link), rows.totals
    if intercept and not totals.has_offset and likelihood.domain.mean == totals.response / totals.weight:
        return likelihood.deviance(likelihood.at(np.array([likelihood.domain.predictor]), Need.GRADIENT))
    try:
        null = maximise(Problem(rows, estimate.family, link))
    except Infeasible:
        return math.nan
    return math.nan if null.status == "not_converged" else null.deviance


def likelihood_ratio(smaller: Estimate, larger: Estimate, scaling: Estimate) -> Test:
    """Chi-squared, or F with the dispersion of `scaling` where that is estimated."""
    df = larger.n_parameters - smaller.n_parameters
    if df <= 0 or "not_converged" in (smaller.status, larger.status):
        return Test(max(df, 0), math.nan, math.nan)
    if scaling.problem.estimates_dispersion:
        statistic = float(np.divide(max(smaller.deviance - larger.deviance, 0.0), df * scaling.dispersion))
        return Test(df, statistic, float(special.fdtrc(df, scaling.df_residual, statistic)))
    if smaller.family == larger.family:
        statistic = max(smaller.deviance - larger.deviance, 0.0) / scaling.dispersion
    else:
        statistic = max(2 * (larger.height.log_likelihood - smaller.height.log_likelihood), 0.0)
    return Test(df, statistic, float(special.chdtrc(df, statistic)))


def with_common_shape(problem: Problem, estimate: Estimate) -> Problem:
    """An F test compares deviances, which needs one power."""
    return replace(problem, family=estimate.family) if estimate.problem.estimates_dispersion else problem


def type_two(estimate: Estimate, terms: Sequence[Block]) -> list[Test]:
    """Each term against the model that holds all others but those that contain it."""
    problem = with_common_shape(estimate.problem, estimate)

    @cache
    def without(dropped: frozenset[Block]) -> Estimate:
        zeros = {column: 0.0 for term in dropped for column in term.columns if column not in problem.fixed}
        return maximise(replace(problem, fixed={**problem.fixed, **zeros})) if zeros else whole

    whole = replace(estimate, problem=problem)
    tests = []
    with Stage("terms", len(terms)) as stage:
        for term in terms:
            above = frozenset(other for other in terms if other.variables > term.variables)
            try:
                tests.append(likelihood_ratio(without(above | {term}), without(above), whole))
            except Infeasible:
                tests.append(Test(len(term.columns), math.nan, math.nan))
            stage.advance()
    return tests
