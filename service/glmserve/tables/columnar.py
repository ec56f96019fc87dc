"""Parquet and Arrow IPC, with their decoded sizes taken from their metadata before anything is decoded."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from glmserve.control import checkpoint, require
from glmserve.tables import levels
from glmserve.tables.assemble import Draft, assemble, require_room
from glmserve.tables.content import Content, opened
from glmserve.tables.series import other_type, typed
from glmserve.tables.table import Labels, Table

ARROW_FILE = b"ARROW1"
ARROW_STREAM = b"\xff\xff\xff\xff"
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def read_parquet(content: Content) -> Table:
    with _source(content) as source:
        file = pq.ParquetFile(source)
        metadata = file.metadata
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        n_rows = sum(group.num_rows for group in groups)
        require_room(n_rows, metadata.num_columns)
        # Not by column chunk: asking pyarrow for one whose metadata is damaged ends the process.
        _require_decoded(
            max(sum(group.total_byte_size for group in groups), 8 * n_rows * metadata.num_columns)
        )
        # Lists, of unknown length, are not decoded. As a dictionary, text that rows repeat is held once.
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        flat = [
            index
            for index, leaf in enumerate(leaves)
            if leaf.path == leaf.name and not leaf.max_repetition_level
        ]
        texts = [index for index in flat if leaves[index].physical_type == "BYTE_ARRAY"]
        reader = pq.ParquetFile(source, metadata=metadata, read_dictionary=texts).reader
        return from_arrow(reader.read_all(column_indices=flat), file.schema_arrow)


def read_arrow(content: Content) -> Table:
    with opened(content) as stream:
        is_file = stream.read(len(ARROW_FILE)) == ARROW_FILE
        stream.seek(0)
        batches = list(_batches(stream, _file_offsets(stream) if is_file else None))
    _require_decoded(sum(size for _, size in batches))
    with _source(content) as source:
        reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
        require_room(sum(n_rows for n_rows, _ in batches), len(reader.schema))
        return from_arrow(reader.read_all(), reader.schema)


def _source(content: Content) -> pa.NativeFile:
    return pa.BufferReader(content) if isinstance(content, bytes) else pa.memory_map(str(content))


def _require_decoded(size: int) -> None:
    require("max_decoded_bytes", size, "The decoded size of the file in bytes")
    require("max_memory_bytes", 2 * size, "The memory in bytes for reading the file")


def from_arrow(arrow: pa.Table, schema: pa.Schema) -> Table:
    arrow.validate(full=True)
    decoded, columns = set(arrow.column_names), iter(arrow.columns)
    named = [
        (
            field.name,
            _draft(field, next(columns)) if field.name in decoded else other_type(field.name, field.type),
        )
        for field in schema
    ]
    return assemble(named, arrow.num_rows)


def _draft(field: pa.Field, column: pa.ChunkedArray) -> Draft:
    """Only types of fixed width go to polars, which trusts pointers in text that Arrow does not check."""
    checkpoint()
    name = field.name.strip()
    if pa.types.is_dictionary(field.type):
        return levels.examined(name, _labels(column))
    if field.type in _TEXT:
        return levels.declared_text(name, _labels(column.dictionary_encode()))
    if any(test(field.type) for test in (pa.types.is_primitive, pa.types.is_decimal128, pa.types.is_null)):
        return typed(name, pl.Series(column))
    return other_type(name, field.type)


def _labels(column: pa.ChunkedArray) -> Labels:
    """Values of a dictionary that no row holds are no levels."""
    if pa.types.is_string_view(column.type.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    coded = column.combine_chunks()
    codes = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    used = np.zeros(len(coded.dictionary) + 1, dtype=bool)
    used[codes] = True
    texts = coded.dictionary.cast(pa.large_string())
    return levels.factor(
        codes, [text.as_py() if kept else None for text, kept in zip(texts, used, strict=False)]
    )


class _Flat:
    """A table in a FlatBuffer, the form of Arrow's metadata, whose sizes no library exposes."""

    def __init__(self, buffer: bytes, pointer: int = 0) -> None:
        self._buffer = buffer
        self._at = pointer + self._read("<I", pointer)

    def _read(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self._buffer, at)[0])

    def place(self, field: int) -> int | None:
        index = self._at - self._read("<i", self._at)
        offset = self._read("<H", index + 4 + 2 * field) if 4 + 2 * field < self._read("<H", index) else 0
        return self._at + offset if offset else None

    def number(self, field: int, form: str) -> int:
        at = self.place(field)
        return 0 if at is None else self._read(form, at)

    def table(self, field: int) -> "_Flat":
        return _Flat(self._buffer, self.place(field) or len(self._buffer))

    def records(self, field: int, form: str) -> Iterator[tuple[int, ...]]:
        if (at := self.place(field)) is None:
            return iter(())
        at += self._read("<I", at)
        return struct.iter_unpack(
            form, self._buffer[at + 4 :][: self._read("<I", at) * struct.calcsize(form)]
        )


def _file_offsets(stream: BinaryIO) -> list[int]:
    """Where the footer says that the dictionaries and batches lie."""
    stream.seek(-10, 2)
    (length,) = struct.unpack("<I", stream.read(4))
    stream.seek(-10 - length, 2)
    footer = _Flat(stream.read(length))
    return [block[0] for field in (2, 3) for block in footer.records(field, "<qqq")]


def _batches(stream: BinaryIO, offsets: list[int] | None) -> Iterator[tuple[int, int]]:
    """The rows and decoded bytes of each message: those at the offsets, or else one after another."""
    while offsets is None or offsets:
        checkpoint()
        if offsets:
            stream.seek(offsets.pop())
        prefix = stream.read(4)
        length = int.from_bytes(stream.read(4) if prefix == ARROW_STREAM else prefix, "little")
        if not length:
            return
        message = _Flat(stream.read(length))
        body, kind, size = stream.tell(), message.number(1, "<B"), message.number(3, "<Q")
        if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
            batch = message.table(2) if kind == _RECORD_BATCH else message.table(2).table(1)
            decoded = size
            if batch.place(3) is not None:  # each compressed buffer starts with its decoded length
                decoded = 0
                for offset, stored in batch.records(2, "<qq"):
                    stream.seek(body + offset)
                    decoded += stored and max(stored, int.from_bytes(stream.read(8), "little", signed=True))
            yield batch.number(0, "<Q") if kind == _RECORD_BATCH else 0, decoded
        stream.seek(body + size)
