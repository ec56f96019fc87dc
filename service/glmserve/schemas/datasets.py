"""Replies about stored and catalogue datasets."""

from typing import Literal

from glmserve.schemas.base import Reply


class DatasetColumn(Reply):
    """What a column holds. A catalogue dataset gives only what its files' metadata knows."""

    name: str
    type: Literal["number", "boolean", "text", "unusable"]
    n_missing: int | None = None
    """Rows without a value."""
    min: float | None = None
    """Smallest finite value of a numeric column."""
    max: float | None = None
    """Largest finite value of a numeric column."""
    n_levels: int | None = None
    """Distinct values of a text column."""
    levels: list[str] | None = None
    """The first 100 of them, in code-point order."""
    problem: str | None = None
    """Why a model cannot use the column as it stands."""


class Dataset(Reply):
    """Data that requests can name by its id."""

    id: str
    """What to send as `data`."""
    origin: Literal["stored", "catalogue"] = "stored"
    """Uploaded, or a read-only folder of Parquet files that the operator provides."""
    n_rows: int
    n_bytes: int
    """Size on disk."""
    created: str
    """When it was stored or last changed, in ISO 8601."""
    columns: list[DatasetColumn]


class DatasetList(Reply):
    """Stored datasets, oldest first, and then the catalogue's."""

    datasets: list[Dataset]
