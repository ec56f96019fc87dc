"""Stored datasets: a folder each, of JSON and .npy files, which appears and disappears by one rename."""

import errno
import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from glmserve.control import checkpoint
from glmserve.errors import Impossible, NotFound, PastLimit, quoted
from glmserve.schemas.datasets import Dataset, DatasetColumn
from glmserve.settings import Settings
from glmserve.tables.table import Column, Labels, Numbers, Table, Unusable

FORMAT = 1
_ID = re.compile(r"[0-9a-f]{32}")
_SHOWN_LEVELS = 100
_KEPT_OPEN = 8


class Store:
    """Safe across threads and processes: writers take turns under a file lock, and readers need none."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir / "datasets"
        self._scratch = self._folder / "incomplete"
        self._quota = settings.max_stored_bytes
        self._maps: dict[str, Table] = {}
        if self._scratch.exists():
            with suppress(OSError), self._writing(fcntl.LOCK_NB):
                pass

    def add(self, table: Table) -> Dataset:
        if not table.n_rows or not table.columns:
            raise Impossible(
                "no_rows", "The data has no rows or no columns, so there is nothing to store.", "data"
            )
        columns = list(table.columns.values())
        numbers = [column.values for column in columns if isinstance(column, Numbers)]
        codes = [column.codes for column in columns if isinstance(column, Labels)]
        levels = [orjson.dumps(column.levels) for column in columns if isinstance(column, Labels)]
        dataset = Dataset(
            id=secrets.token_hex(16),
            n_rows=table.n_rows,
            n_bytes=table.n_rows * (8 * len(numbers) + 4 * len(codes)) + sum(map(len, levels)),
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            columns=[_summary(name, column) for name, column in table.columns.items()],
        )
        metadata = {"format": FORMAT, **dataset.model_dump(exclude={"id", "origin"}, exclude_none=True)}
        for entry, column in zip(metadata["columns"], columns, strict=True):
            if isinstance(column, Numbers):
                entry["finite"] = column.finite
            elif isinstance(column, Labels) and column.remark:
                entry["remark"] = column.remark
        try:
            with self._writing():
                self._require_quota(dataset.n_bytes)
                self._scratch.mkdir()
                _save_rows(self._scratch / "numbers.npy", numbers, "<f8", table.n_rows)
                _save_rows(self._scratch / "codes.npy", codes, "<i4", table.n_rows)
                for row, texts in enumerate(levels):
                    (self._scratch / f"levels-{row}.json").write_bytes(texts)
                (self._scratch / "dataset.json").write_bytes(orjson.dumps(metadata))
                for path in (*self._scratch.iterdir(), self._scratch):
                    _flush(path)
                checkpoint()
                self._scratch.rename(self._folder / dataset.id)
                _flush(self._folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            detail = "The disk under GLMSERVE_DATA_DIR is full, so nothing was stored. Free some space."
            raise PastLimit("disk_full", detail) from error
        return dataset

    def open(self, id: str) -> Table:
        """Mapped, not read. Recent maps stay open, so that a second fit finds their pages in place."""
        self._close_maps()
        with self._reading(id):
            known = self._maps.pop(id, None)
            table = self._maps[id] = known or self._map(id)
        return table

    def describe(self, id: str) -> Dataset:
        with self._reading(id):
            return Dataset(id=id, **self._metadata(id))

    def list(self) -> list[Dataset]:
        found = []
        for path in self._folder.glob("*"):
            with suppress(NotFound, Impossible):
                found.append(self.describe(path.name))
        return sorted(found, key=lambda dataset: dataset.created)

    def delete(self, id: str) -> None:
        """Fits that have the dataset open finish on it."""
        with self._reading(id), self._writing():
            (self._folder / id).rename(self._scratch)
        self._close_maps()

    def _close_maps(self) -> None:
        """The least recent, and those of datasets that any process deleted, whose disk space they hold."""
        for age, id in enumerate(reversed(tuple(self._maps))):
            if age >= _KEPT_OPEN or not (self._folder / id).exists():
                self._maps.pop(id, None)

    @contextmanager
    def _writing(self, wait: int = 0) -> Iterator[None]:
        """Whatever lies in the scratch folder when the lock is free was left by a crash."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | wait)
            shutil.rmtree(self._scratch, ignore_errors=True)
            try:
                yield
            finally:
                shutil.rmtree(self._scratch, ignore_errors=True)
        finally:
            os.close(descriptor)

    @contextmanager
    def _reading(self, id: str) -> Iterator[None]:
        if not _ID.fullmatch(id):
            raise unknown_dataset(id)
        with _intact(self._folder / id):
            yield

    def _require_quota(self, n_bytes: int) -> None:
        used = sum(path.stat().st_size for path in self._folder.glob("*/*"))
        if used + n_bytes > self._quota:
            raise PastLimit(
                "quota_full",
                f"The dataset needs {n_bytes:,} bytes, and {used:,} of {self._quota:,} are in use, so "
                "nothing was stored. Delete datasets, or raise GLMSERVE_MAX_STORED_BYTES.",
            )

    def _metadata(self, id: str) -> dict[str, Any]:
        metadata: dict[str, Any] = orjson.loads((self._folder / id / "dataset.json").read_bytes())
        if metadata["format"] != FORMAT:
            detail = f"Dataset {quoted(id)} is in the format of a later release. Upgrade glmserve."
            raise Impossible("dataset_format", detail, "data")
        return metadata

    def _map(self, id: str) -> Table:
        metadata = self._metadata(id)
        return Table(_StoredColumns(self._folder / id, metadata["columns"]), metadata["n_rows"])


class _StoredColumns(Mapping[str, Column]):
    """Levels are read when their column is first used: a column of identifiers may have millions."""

    def __init__(self, folder: Path, entries: list[dict[str, Any]]) -> None:
        block, self._codes = (
            np.asarray(np.load(folder / name, mmap_mode="r")) for name in ("numbers.npy", "codes.npy")
        )
        self._folder = folder
        self._columns: dict[str, Column | tuple[int, dict[str, Any]]] = {}
        numeric, text = iter(range(len(block))), iter(range(len(self._codes)))
        for entry in entries:
            if entry["type"] == "text":
                self._columns[entry["name"]] = next(text), entry
            elif entry["type"] == "unusable":
                self._columns[entry["name"]] = Unusable(entry["problem"])
            else:
                self._columns[entry["name"]] = Numbers(
                    block, next(numeric), entry["finite"], entry["type"] == "boolean"
                )

    def __getitem__(self, name: str) -> Column:
        column = self._columns[name]
        if isinstance(column, tuple):
            row, entry = column
            with _intact(self._folder):
                levels = tuple(orjson.loads((self._folder / f"levels-{row}.json").read_bytes()))
            column = self._columns[name] = Labels(
                self._codes[row], levels, entry.get("problem"), entry.get("remark")
            )
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def unknown_dataset(id: str) -> NotFound:
    detail = f"No dataset has the id {quoted(id)}. GET /datasets lists them, and POST /datasets stores one."
    return NotFound("dataset_not_found", detail, "data")


@contextmanager
def _intact(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, EOFError, ValueError, KeyError) as error:
        if not folder.exists():
            raise unknown_dataset(folder.name) from None
        detail = f"The files of dataset {quoted(folder.name)} are damaged. Delete it and upload it again."
        raise Impossible("dataset_damaged", detail, "data") from error


def _summary(name: str, column: Column) -> DatasetColumn:
    if isinstance(column, Unusable):
        return DatasetColumn(name=name, type="unusable", problem=column.reason)
    if isinstance(column, Labels):
        return DatasetColumn(
            name=name,
            type="text",
            n_missing=int(np.count_nonzero(column.codes < 0)),
            n_levels=len(column.levels),
            levels=list(column.levels[:_SHOWN_LEVELS]),
            problem=column.doubt,
        )
    values = column.values
    finite = values if column.finite else values[np.isfinite(values)]
    return DatasetColumn(
        name=name,
        type="boolean" if column.boolean else "number",
        n_missing=0 if column.finite else int(np.count_nonzero(np.isnan(values))),
        min=float(finite.min()) if finite.size else None,
        max=float(finite.max()) if finite.size else None,
    )


def _save_rows(path: Path, rows: list[NDArray[Any]], dtype: str, n_rows: int) -> None:
    """Written, not mapped: a full disk then raises an error instead of a signal."""
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": (len(rows), n_rows)}
        np.lib.format.write_array_header_1_0(file, header)
        for row in rows:
            checkpoint()
            file.write(np.ascontiguousarray(row, dtype).data)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
