"""Every setting, read from GLMSERVE_* variables."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

GIB = 2**30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GLMSERVE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(
        default_factory=lambda: Path.home() / ".local" / "share" / "glmserve",
        description="Folder for stored datasets and jobs",
    )

    catalogue_dir: Path | None = Field(
        None, description="Folder whose sub-folders of Parquet files are read-only datasets"
    )
    scheduler: str | None = Field(None, description="Address of a Dask scheduler, for catalogue datasets")
    partition_cache_bytes: PositiveInt = Field(
        2 * GIB, description="Memory for a catalogue dataset's partitions, without a scheduler"
    )

    max_body_bytes: PositiveInt = Field(4 * GIB, description="Size of a request body")
    max_decoded_bytes: PositiveInt = Field(8 * GIB, description="Size of a file's contents once decoded")
    max_json_depth: PositiveInt = Field(32, description="Nesting of a JSON body")
    max_rows: PositiveInt = Field(100_000_000, description="Rows of an uploaded or generated table")
    max_columns: PositiveInt = Field(50_000, description="Columns of an uploaded table")
    max_stored_bytes: PositiveInt = Field(100 * GIB, description="Disk space of all stored datasets")
    max_formula_length: PositiveInt = Field(200_000, description="Characters in a formula")
    max_formula_depth: PositiveInt = Field(50, description="Nesting of a formula")
    max_terms: PositiveInt = Field(20_000, description="Terms that a formula expands to")
    max_coefficients: PositiveInt = Field(20_000, description="Columns of a design")
    max_grid_points: PositiveInt = Field(1_000_000, description="Points of a surface")
    max_draws: PositiveInt = Field(100_000_000, description="Rows times replicates of a simulation")
    max_memory_bytes: PositiveInt = Field(12 * GIB, description="Estimated memory of one request")
    max_seconds: PositiveFloat = Field(300, description="Run time of a direct call")
