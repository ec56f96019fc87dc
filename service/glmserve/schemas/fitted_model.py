"""A fit that clients keep and send back. Released formats must always open."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from glmserve.schemas.base import Grid, Request
from glmserve.schemas.model import Model


class Transform(Request):
    """What `center`, `scale`, `poly`, `bs` or `ns` learnt. Each works on z = (x - centre) / scale."""

    centre: float
    scale: PositiveFloat
    shifts: list[float] = []
    """`poly`: column j+1 is ((z - shifts[j]) * column j - norms[j] * column j-1) / norms[j+1]."""
    norms: list[PositiveFloat] = []
    """`poly`: column 0, which is left out, is 1 / norms[0]."""
    knots: list[Annotated[float, Field(ge=0, le=1)]] = []
    """Splines: the inner knots, in rising order. The boundary knots are 0 and 1."""


class Encoding(Request):
    """What was learnt from the rows in order to turn a table into a design."""

    dot: list[str]
    """The columns that `.` stands for."""
    levels: dict[str, list[str]]
    """By factor, as the formula writes it. The reference comes first."""
    transforms: dict[str, Transform]
    """By call, as the formula writes it."""
    outcomes: tuple[str, str] | None
    """The levels of a two-level response. The event comes last."""


class FittedModel(Request):
    """All that /predict and /simulate need of a fit. It holds no rows of the data."""

    format: Literal[1]
    """Version of this object's layout."""
    model: Model
    """The resolved model."""
    encoding: Encoding
    coefficients: dict[str, float]
    """By name, for computing predictions. Those that the fit reports as null hold arbitrary values."""
    null_directions: Grid
    """[direction][coefficient]: what the data left open. A row must be orthogonal to all to be predicted."""
    covariance_root: Grid | None
    """R, one row per coefficient in the fit's order, whose covariance is RR'. Null if there is none."""
    df: NonNegativeFloat | None
    """Degrees of freedom of t for intervals; null for z."""
    dispersion: NonNegativeFloat | None
    """Pearson's estimate."""
    sigma: NonNegativeFloat | None
    """At maximum likelihood."""
    shape: PositiveFloat | None
    """`theta`, null if infinite, or `power`."""
    weights_are_trials: bool
    """Binomial: whether the response was a proportion of its `weights`."""
