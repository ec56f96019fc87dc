"""A fit that clients keep and send back. Released formats must always open."""

from typing import Literal

from glmserve.schemas.base import Request
from glmserve.schemas.model import Model


class FittedModel(Request):
    """All that /predict and /simulate need of a fit. It holds no rows of the data."""

    format: Literal[1]
    """Version of this object's layout."""
    model: Model
    """The resolved model."""
