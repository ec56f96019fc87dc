"""POST /surface."""

from typing import Literal

from pydantic import Field

from glmserve.schemas.base import Level, Note, Reply, Request, Vector, VectorOrGrid, on_request
from glmserve.schemas.model import Model


class Axis(Request):
    parameter: str
    """A coefficient by name, `sigma`, `theta` or `power`."""
    start: float | None = None
    """By default the range holds the 99% confidence region."""
    stop: float | None = None
    points: int = Field(41, ge=1)


class SurfaceSpec(Request):
    """Map the log-likelihood over one or two parameters."""

    model: Model
    axes: list[Axis] = Field(min_length=1, max_length=2)
    others: Literal["profile", "hold"] = "profile"
    """Refit the other free parameters at each point, or keep them at the estimate."""
    levels: list[Level] = Field([0.95], max_length=20)
    """Confidence levels of the contours."""
    include: list[Literal["deviance", "sse", "rmse", "relative_likelihood", "objective"]] = []
    """Further arrays, shaped like `log_likelihood`."""


class AxisValues(Reply):
    parameter: str
    values: Vector


class Maximum(Reply):
    """The true maximum, not the best grid point."""

    parameters: dict[str, float | None]
    log_likelihood: float | None


class Contour(Reply):
    level: float
    log_likelihood: float | None
    lower: float | None
    """For one profiled axis, an end of its interval; null where unbounded."""
    upper: float | None


class SurfaceReply(Reply):
    axes: list[AxisValues]
    log_likelihood: VectorOrGrid
    """[i], or [i][j] with i along the first axis. Null outside the parameter space."""
    maximum: Maximum
    contours: list[Contour]
    """Empty where they would be no confidence regions."""
    warnings: list[Note]
    deviance: VectorOrGrid | None = on_request()
    sse: VectorOrGrid | None = on_request()
    """Weighted sum of squared differences between response and mean."""
    rmse: VectorOrGrid | None = on_request()
    relative_likelihood: VectorOrGrid | None = on_request()
    objective: VectorOrGrid | None = on_request()
    """What a penalised fit minimises."""
