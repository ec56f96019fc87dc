"""Generalized linear models by maximum likelihood, as a REST service and its client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glmserve.errors import GlmserveError

if TYPE_CHECKING:
    from glmserve.client.client import Client
    from glmserve.client.results import Fit

__all__ = ["Client", "Fit", "GlmserveError"]
_HOMES = {"Client": "glmserve.client.client", "Fit": "glmserve.client.results"}


def __getattr__(name: str) -> Any:
    """The client is imported on first use, so that the service does not load it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'glmserve' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
