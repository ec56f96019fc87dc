"""POST /fit."""

from typing import Literal

from pydantic import PositiveInt

from glmserve.schemas.base import Grid, Level, Note, Reply, Request, Vector, on_request
from glmserve.schemas.fitted_model import FittedModel
from glmserve.schemas.model import Model

Status = Literal["converged", "boundary", "separated", "not_converged"]
State = Literal["estimated", "fixed", "aliased", "at_bound", "diverges_up", "diverges_down", "undetermined"]
Covariance = Literal["model", "hc0", "hc1", "hc2", "hc3", "cluster"]
FitExtra = Literal[
    "fitted",
    "residuals",
    "influence",
    "covariance",
    "standardised",
    "ratios",
    "anova",
    "path",
    "fitted_model",
]


class Inference(Request):
    """How errors, tests and intervals are made."""

    level: Level = 0.95
    """Confidence level of the intervals."""
    intervals: Literal["wald", "profile"] = "wald"
    """From standard errors, or from the likelihood with the other parameters refitted."""
    covariance: Covariance = "model"
    """The model's own, one that is robust to unequal variances, or one robust to dependence in clusters."""
    cluster: str | None = None
    """With `covariance: cluster`, the column that names each row's cluster."""


class FitSpec(Request):
    """Fit a model by maximum likelihood."""

    model: Model
    inference: Inference = Inference()
    include: list[FitExtra] = []
    """Further fields for the reply."""
    sample: PositiveInt | None = None
    """Give the values per row for at most this many rows: those of /datasets/{id}/rows at that `limit`."""
    fitted_model_limit: PositiveInt | None = None
    """Leave `fitted_model` out if its matrices, which grow as the coefficients squared, hold more numbers."""


class Coefficient(Reply):
    name: str
    estimate: float | None
    """Null where it is aliased, diverges or is undetermined."""
    std_error: float | None
    statistic: float | None
    """t where the dispersion is estimated or errors are clustered, otherwise z."""
    p_value: float | None
    lower: float | None
    upper: float | None
    state: State


class Effect(Reply):
    """A coefficient on another scale, with its interval."""

    name: str
    estimate: float | None
    lower: float | None
    upper: float | None


class Residuals(Reply):
    """One value per input row, null for dropped rows."""

    response: Vector
    pearson: Vector
    deviance: Vector
    quantile: Vector
    """Standard normal if the model is right. Randomised, with a fixed seed, for discrete responses."""


class Influence(Reply):
    """One value per input row, null for dropped rows."""

    leverage: Vector
    cooks_distance: Vector


class TermTest(Reply):
    """A type II likelihood-ratio test: chi-squared, or F where the dispersion is estimated."""

    term: str
    df: int
    statistic: float | None
    p_value: float | None


class Path(Reply):
    """One entry per strength."""

    strengths: Vector
    coefficients: Grid
    """[strength][coefficient], in the order of the coefficient table."""
    deviance: Vector
    n_nonzero: list[int]
    """Coefficients that are not zero, the intercept left out."""
    converged: list[bool]
    """A strength that did not converge is never chosen."""
    cv_deviance: Vector | None = on_request()
    """Held-out deviance per unit weight."""
    cv_std_error: Vector | None = on_request()


class Penalty(Reply):
    kind: str
    strength: float | None
    """The strength given or chosen."""
    objective: float | None
    """The value that was minimised."""


class FitReply(Reply):
    status: Status
    """`boundary`: the maximum is on the edge of the parameter space. `separated`: it is at infinity."""
    coefficients: list[Coefficient]
    sigma: float | None
    """Maximum-likelihood scale: the variance is sigma^2 * V(mu). Null where the family has none."""
    dispersion: float | None
    """Pearson's estimate, which scales the standard errors; 1 where it is known."""
    theta: float | None
    """Negative binomial: the variance is mu + mu^2/theta. Null if infinite."""
    power: float | None
    """Tweedie: V(mu) = mu^power."""
    log_likelihood: float | None
    """Constants included. Null for quasi families."""
    aic: float | None
    bic: float | None
    deviance: float | None
    null_deviance: float | None
    """Of the intercept-only model with the same offset, theta and power."""
    deviance_explained: float | None
    """1 - deviance/null_deviance: R squared for a linear model."""
    df_residual: int | None
    n_observations: int
    n_dropped: int
    """Rows left out for a missing value."""
    terms: list[str]
    iterations: int
    model: Model
    """The model with its defaults filled in."""
    inference: Inference
    regularisation: Penalty | None
    warnings: list[Note]
    fitted: Vector | None = on_request()
    """The mean of each input row, null for dropped rows."""
    residuals: Residuals | None = on_request()
    influence: Influence | None = on_request()
    covariance: Grid | None = on_request()
    """Of the coefficients, in their order."""
    standardised: list[Effect] | None = on_request()
    """Coefficients per standard deviation of their column."""
    ratios: list[Effect] | None = on_request()
    """Odds ratios under the logit link, rate ratios under the log link."""
    anova: list[TermTest] | None = on_request()
    path: Path | None = on_request()
    fitted_model: FittedModel | None = on_request()
