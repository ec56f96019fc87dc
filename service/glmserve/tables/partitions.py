"""A Parquet file of the catalogue: what its footer says, its slices of bounded size, and their loading."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl
import pyarrow.parquet as pq

from glmserve.errors import Impossible, Unavailable, quoted
from glmserve.tables.assemble import EXACT_INTEGERS, Draft, packed
from glmserve.tables.read import DAMAGE
from glmserve.tables.series import is_long, labels_of, values_of
from glmserve.tables.table import Table, Unusable

Kind = Literal["number", "identifier", "boolean", "text", "category", "date", "empty", "nested"]


class File(NamedTuple):
    """One version of a file."""

    path: str
    n_bytes: int
    changed: int

    @staticmethod
    def at(path: Path) -> "File":
        status = path.stat()
        return File(str(path), status.st_size, status.st_mtime_ns)

    @property
    def name(self) -> str:
        return Path(self.path).name


class Field(NamedTuple):
    """A column of one file, with its range where the footer gives it."""

    kind: Kind
    ends: tuple[float, float] | None


class Footer(NamedTuple):
    fields: Mapping[str, Field]
    group_rows: tuple[int, ...]


class Partition(NamedTuple):
    """Rows `start` to `stop` of a file; the first is row `first_row` of the dataset."""

    file: File
    start: int
    stop: int
    first_row: int


@lru_cache(20_000)
def footer(file: File) -> Footer:
    with _readable(file):
        metadata = pq.read_metadata(file.path)
        schema = pl.read_parquet_schema(file.path)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        leaves = {metadata.schema.column(index).path: index for index in range(metadata.num_columns)}
        fields = {}
        for name, dtype in schema.items():
            kind, ends = _kind(dtype), None
            if kind == "number":
                ranges = [group.column(leaves[name]).statistics for group in groups if group.num_rows]
                known = [each for each in ranges if each is not None and each.has_min_max]
                if known:
                    ends = min(float(each.min) for each in known), max(float(each.max) for each in known)
                    kind = (
                        "identifier"
                        if not dtype.is_float() and max(map(abs, ends)) >= EXACT_INTEGERS
                        else kind
                    )
            fields[name] = Field(kind, ends)
        return Footer(fields, tuple(group.num_rows for group in groups))


def _kind(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date"
    kinds: dict[object, Kind] = {
        pl.Boolean: "boolean",
        pl.String: "text",
        pl.Categorical: "category",
        pl.Enum: "category",
        pl.Null: "empty",
    }
    return kinds.get(dtype.base_type(), "nested")


def partitions(files: list[File], most_rows: int) -> list[Partition]:
    """Small row groups are joined and large ones split, so that none has more than `most_rows`."""
    found: list[Partition] = []
    first_row = 0
    for file in files:
        cuts, end = [0], 0
        for n_rows in footer(file).group_rows:
            if end + n_rows - cuts[-1] > most_rows and end > cuts[-1]:
                cuts.append(end)
            count = -(-n_rows // most_rows)
            if count > 1:
                cuts += (end + n_rows * piece // count for piece in range(1, count + 1))
            end += n_rows
        if end > cuts[-1] or not end:
            cuts.append(end)
        found += (Partition(file, start, stop, first_row + start) for start, stop in pairwise(cuts))
        first_row += end
    return found


@dataclass(frozen=True)
class Loader:
    """Reads these columns of a partition, as the kinds that they have in the dataset as a whole."""

    dataset: str
    kinds: tuple[tuple[str, Kind], ...]

    def __call__(self, partition: Partition) -> Table:
        return replace(self.table([self.frame(partition)]), first_row=partition.first_row)

    def frame(self, partition: Partition) -> pl.DataFrame:
        file, start, stop, _ = partition
        with _readable(file):
            scan = pl.scan_parquet(file.path, glob=False, hive_partitioning=False, low_memory=True)
            columns = [
                _as_kind(pl.nth(list(footer(file).fields).index(name)), kind) for name, kind in self.kinds
            ]
            frame = scan.slice(start, stop - start).select(columns).collect()
            if File.at(Path(file.path)) != file:
                raise FileNotFoundError
        return frame if self.kinds else pl.DataFrame(height=stop - start)

    def table(self, frames: list[pl.DataFrame]) -> Table:
        frame = pl.concat(frames, how="vertical_relaxed")
        return packed({name: _draft(frame[name], kind) for name, kind in self.kinds}, frame.height)


def _as_kind(column: pl.Expr, kind: Kind) -> pl.Expr:
    return column.cast(pl.Boolean) if kind == "boolean" else column


def _draft(series: pl.Series, kind: Kind) -> Draft:
    if kind == "number" and series.dtype.is_integer() and is_long(series):
        detail = (
            "holds whole numbers too long for floating point. Store it as text, or with Parquet's statistics."
        )
        return Unusable(f"Column {quoted(series.name)} {detail}")
    return values_of(series) if kind in ("number", "boolean", "empty") else labels_of(series)


@contextmanager
def _readable(file: File) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        detail = (
            f"The catalogue file {quoted(file.name)} changed during the request, or a worker does not see it "
            "at the same path as the service."
        )
        raise Unavailable("catalogue_changed", detail, "data") from error
    except DAMAGE as error:
        detail = f"The catalogue file {quoted(file.name)} cannot be read as Parquet. Replace or remove it."
        raise Impossible("dataset_damaged", detail, "data") from error
