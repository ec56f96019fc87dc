"""What all requests and replies share."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema

from glmserve.arrays import Floats


class Request(BaseModel):
    """Refuses unknown fields and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Reply(BaseModel):
    """A number that is not finite travels as null."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


def on_request() -> Any:
    """A field that is left out of the reply unless it was asked for."""
    return Field(default=None, exclude_if=lambda value: value is None)


def _as_floats(value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64, order="C")
    except (TypeError, OverflowError) as error:
        raise ValueError("must be an array of numbers") from error


def _array_of(items: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"type": "array", "items": items})


_NUMBER = {"type": ["number", "null"]}
_ROW = {"type": "array", "items": _NUMBER}
_Bulk = Annotated[Floats, PlainValidator(_as_floats), PlainSerializer(np.ndarray.tolist, when_used="json")]

# Bulk numbers stay numpy arrays on both sides of the wire, with NaN for null.
Vector = Annotated[_Bulk, _array_of(_NUMBER)]
Grid = Annotated[_Bulk, _array_of(_ROW)]
VectorOrGrid = Annotated[_Bulk, _array_of({"anyOf": [_NUMBER, _ROW]})]

Level = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Note(Reply):
    """A warning."""

    model_config = ConfigDict(from_attributes=True)

    code: str
    """Stable name of its kind."""
    message: str
    """What happened, and what to do about it."""
