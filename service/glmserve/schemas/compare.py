"""POST /compare."""

from pydantic import Field

from glmserve.schemas.base import Note, Reply, Request, Seed
from glmserve.schemas.fit import Status
from glmserve.schemas.model import Folds, Model


class CompareSpec(Request):
    """Fit several models of one response to the rows that all can use."""

    models: list[Model] = Field(min_length=1, max_length=100)
    folds: Folds | None = None
    """A number of folds, or the column that gives each row's fold."""
    seed: Seed = 0
    """Seed for dealing rows into folds."""


class Compared(Reply):
    model: Model
    status: Status
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    deviance: float | None
    df_residual: int | None
    cv_deviance: float | None
    """With `folds`: held-out deviance per unit weight."""
    p_value: float | None
    """Likelihood-ratio or F test against the model before, where that is nested in this one."""
    warnings: list[Note]


class CompareReply(Reply):
    models: list[Compared]
    n_observations: int
    n_dropped: int
    warnings: list[Note]
