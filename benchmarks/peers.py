"""The peers' solvers. Each is timed at the loosest tolerance at which it agrees with us."""

import math
import subprocess
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import glum
import numpy as np
import statsmodels.api as sm
from sklearn import linear_model

from benchmarks.data import Sample
from benchmarks.harness import best, difference

AGREEMENT = 1e-4
STATSMODELS = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


class Timing(NamedTuple):
    seconds: float
    difference: float


def fastest(solvers: Iterable[Callable[[float], Any]], ours: Any) -> Timing:
    """Of the solvers that come near our coefficients; failing that, the one that comes nearest."""
    found = []
    for solver in solvers:
        for tolerance in (1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
            with warnings.catch_warnings(action="ignore"):
                seconds, theirs = best(lambda: solver(tolerance), 1)  # noqa: B023
                gap = difference(ours, theirs)
                if gap <= AGREEMENT and seconds < 2:
                    seconds = min(seconds, best(lambda: solver(tolerance), 2)[0])  # noqa: B023
            found.append(Timing(seconds, gap))
            if gap <= AGREEMENT or seconds > 10:
                break
    return min(found, key=lambda timing: (max(timing.difference, AGREEMENT), timing.seconds))


def glum_model(family: str, **options: Any) -> Any:
    law = glum.TweedieDistribution(1.5) if family == "tweedie" else family
    link = "log" if family in ("gamma", "tweedie") else "auto"
    return glum.GeneralizedLinearRegressor(family=law, link=link, alpha=0, drop_first=True, **options)


def glum_solvers(data: Sample, family: str, errors: bool) -> list[Callable[[float], Any]]:
    frame, response = data.frame, data.response

    def solved(solver: str, tolerance: float) -> Any:
        model = glum_model(family, solver=solver, gradient_tol=tolerance, max_iter=1000).fit(frame, response)
        if errors:
            model.std_errors(frame, response, robust=False, expected_information=True)
        return np.r_[model.intercept_, model.coef_]

    return [lambda tolerance, name=name: solved(name, tolerance) for name in ("irls-ls", "lbfgs")]


def scikit_solvers(data: Sample, family: str) -> list[Callable[[float], Any]]:
    matrix = data.matrix

    def solved(solver: str, tolerance: float) -> Any:
        options = {"solver": solver, "tol": tolerance, "max_iter": 1000}
        if family == "gaussian":
            model = linear_model.Ridge(alpha=0, **options)
        elif family == "binomial":
            model = linear_model.LogisticRegression(C=math.inf, **options)
        else:
            power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}[family]
            named = {1: linear_model.PoissonRegressor, 2: linear_model.GammaRegressor}.get(power)
            model = (
                named(alpha=0, **options)
                if named
                else linear_model.TweedieRegressor(power=power, alpha=0, **options)
            )
        model.fit(matrix, data.response)
        return np.r_[model.intercept_, model.coef_.ravel()]

    names = ("cholesky", "lsqr") if family == "gaussian" else ("lbfgs", "newton-cholesky")
    return [lambda tolerance, name=name: solved(name, tolerance) for name in names]


def statsmodels_solvers(data: Sample, family: str) -> list[Callable[[float], Any]]:
    """It expands factors, which at these sizes takes gigabytes and minutes: it is left out there."""
    if data.codes:
        return []
    design = data.dense()
    model = {"gaussian": sm.OLS, "binomial": sm.Logit, "poisson": sm.Poisson}[family]
    if family == "gaussian":
        return [lambda _: model(data.response, design, hasconst=True).fit().params]
    options = {"hasconst": True, "check_rank": False}
    return [lambda tolerance: model(data.response, design, **options).fit(disp=0, tol=tolerance).params]


def in_r(folder: Path, data: Sample, task: str, family: str, ours: Any) -> Timing:
    """A task of peers.R, which times itself."""
    arrays = {"numbers": data.numbers.T, "codes": data.codes, "y": data.response, "ours": ours}
    for name, values in arrays.items():
        np.asarray(values, dtype=float).tofile(folder / name)
    command = ["Rscript", str(Path(__file__).with_suffix(".R")), str(folder), task, family]
    return Timing(*map(float, subprocess.run(command, check=True, capture_output=True).stdout.split()))
