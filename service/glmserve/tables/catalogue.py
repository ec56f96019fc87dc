"""The operator's read-only datasets: sub-folders of Parquet files, which need not fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from glmserve.control import require
from glmserve.errors import quoted
from glmserve.parts import Parts
from glmserve.schemas.datasets import Dataset, DatasetColumn
from glmserve.tables import levels
from glmserve.tables.assemble import is_row_index
from glmserve.tables.partitions import File, Kind, Loader, footer, partitions
from glmserve.tables.streamed import Runner, Streamed
from glmserve.tables.table import Column, Labels, Table, Unusable
from glmserve.tables.write import spread

PARTITION_CELLS = 3_000_000
_MOST_ROWS = 1_000_000
_SAMPLED_PARTITIONS = 16
_EXAMINE = {
    "text": levels.declared_text,
    "category": levels.examined,
    "date": levels.as_dates,
    "identifier": levels.as_identifiers,
}
_WIDER: dict[frozenset[Kind], Kind] = {
    frozenset({"number", "identifier"}): "identifier",
    frozenset({"text", "category"}): "text",
}


def folders(catalogue: Path | None) -> dict[str, Path]:
    """Ids are looked up among these names, and never joined to a path."""
    found = sorted(catalogue.glob("[!._]*/")) if catalogue else []
    return {folder.name: folder.absolute() for folder in found if any(_parquet_files(folder))}


def _parquet_files(folder: Path) -> Iterator[Path]:
    """Writers keep unfinished work under names that start with a point or an underscore."""
    for path in folder.rglob("*.parquet"):
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts):
            yield path


class Partitioned:
    """A folder's files in the order of their names, as they are now."""

    def __init__(self, folder: Path, runner: Runner) -> None:
        self._id, self._runner = folder.name, runner
        self._files = [File.at(path) for path in sorted(_parquet_files(folder))]
        footers = [footer(file) for file in self._files]
        self.n_rows = sum(sum(each.group_rows) for each in footers)
        written = dict.fromkeys(name for each in footers for name in each.fields)
        self._kinds = {
            name: self._agreed(name) for place, name in enumerate(written) if not is_row_index(place, name)
        }

    @property
    def names(self) -> Sequence[str]:
        return list(self._kinds)

    def read(self, names: Sequence[str]) -> Parts[Table]:
        """What is doubtful about a text column is judged once, from its levels in all partitions."""
        loader = self._loader(names)
        unusable = {name: kind for name in names if isinstance(kind := self._kinds.get(name), Unusable)}
        verdicts = self._verdicts([(name, kind) for name, kind in loader.kinds if kind in _EXAMINE])

        def judged(table: Table) -> list[Table]:
            columns: dict[str, Column] = {**table.columns, **unusable}
            for name, (doubt, remark) in verdicts.items():
                if isinstance(column := columns[name], Labels):
                    columns[name] = replace(column, doubt=doubt, remark=remark)
            return [replace(table, columns=columns)]

        return self._streamed(loader).expand(judged)

    def sample(self, n: int) -> Table:
        """At most `n` rows, evenly spread over a few evenly spread partitions."""
        loader = self._loader(self.names)
        every = partitions(self._files, _most_rows(loader))
        filled = [partition for partition in every if partition.stop > partition.start] or every
        chosen = [filled[place] for place in spread(len(filled), _SAMPLED_PARTITIONS)]
        rows, frames = spread(sum(each.stop - each.start for each in chosen), n), []
        for partition in chosen:
            frame = loader.frame(partition)
            frames.append(frame[rows[(rows >= 0) & (rows < frame.height)]])
            rows = rows - frame.height
        return loader.table(frames)

    def describe(self) -> Dataset:
        changed = datetime.fromtimestamp(max(file.changed for file in self._files) / 1e9, UTC)
        return Dataset(
            id=self._id,
            origin="catalogue",
            n_rows=self.n_rows,
            n_bytes=sum(file.n_bytes for file in self._files),
            created=changed.isoformat(timespec="milliseconds"),
            columns=[self._summary(name, kind) for name, kind in self._kinds.items()],
        )

    def _summary(self, name: str, kind: Kind | Unusable) -> DatasetColumn:
        if isinstance(kind, Unusable):
            return DatasetColumn(name=name, type="unusable", problem=kind.reason)
        if kind in _EXAMINE:
            return DatasetColumn(name=name, type="text")
        ends = [
            end for file in self._files for end in footer(file).fields[name].ends or () if np.isfinite(end)
        ]
        return DatasetColumn(
            name=name,
            type="boolean" if kind == "boolean" else "number",
            min=min(ends, default=None),
            max=max(ends, default=None),
        )

    def _agreed(self, name: str) -> Kind | Unusable:
        """A column has one kind in all files. One that holds only nulls in a file agrees with any."""
        seen: dict[Kind, File] = {}
        for file in self._files:
            field = footer(file).fields.get(name)
            if field is None:
                return Unusable(
                    f"Column {quoted(name)} is not in the file {quoted(file.name)}. Add it there."
                )
            if field.kind != "empty":
                seen.setdefault(field.kind, file)
        if "nested" in seen:
            return Unusable(
                f"Column {quoted(name)} holds lists, records or bytes. Use numbers, text or booleans."
            )
        if len(seen) <= 1:
            return next(iter(seen), "empty")
        places = " but ".join(f"{kind} in {quoted(file.name)}" for kind, file in seen.items())
        return _WIDER.get(frozenset(seen)) or Unusable(
            f"Column {quoted(name)} is {places}. Give it one type."
        )

    def _loader(self, names: Sequence[str]) -> Loader:
        wanted = set(names)
        kinds = ((name, kind) for name, kind in self._kinds.items() if not isinstance(kind, Unusable))
        return Loader(self._id, tuple((name, kind) for name, kind in kinds if name in wanted))

    def _streamed(self, loader: Loader) -> Streamed[Table]:
        return Streamed(loader, partitions(self._files, _most_rows(loader)), self._runner)

    def _verdicts(self, kinds: list[tuple[str, Kind]]) -> dict[str, tuple[str | None, str | None]]:
        def found(table: Table) -> list[set[str]]:
            return [set(column.levels) for column in table.columns.values() if isinstance(column, Labels)]

        def joined(left: list[set[str]], right: list[set[str]]) -> list[set[str]]:
            for ours, theirs in zip(left, right, strict=True):
                ours |= theirs
            require("max_memory_bytes", 200 * sum(map(len, left)), "The memory in bytes for the levels")
            return left

        every = self._streamed(Loader(self._id, tuple(kinds))).reduce(found, joined) if kinds else []
        verdicts = {}
        for (name, kind), texts in zip(kinds, every, strict=True):
            labels = _EXAMINE[kind](name, Labels(np.empty(0, np.int32), tuple(sorted(texts))))
            verdicts[name] = labels.doubt, labels.remark
        return verdicts


def _most_rows(loader: Loader) -> int:
    return min(_MOST_ROWS, max(1, PARTITION_CELLS // max(1, len(loader.kinds))))
