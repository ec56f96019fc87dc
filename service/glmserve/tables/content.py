"""An upload's bytes, in memory or in a spooled file, and their text as UTF-8."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from glmserve.control import checkpoint, require

Content = bytes | Path

_CHUNK = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def opened(content: Content) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def start_of(content: Content, length: int) -> bytes:
    with opened(content) as stream:
        return stream.read(length)


def chunks(content: Content) -> Iterator[bytes]:
    with opened(content) as stream:
        while chunk := stream.read(_CHUNK):
            checkpoint()
            yield chunk


def as_utf8(content: Content) -> Content:
    """The encoding is that of the byte-order mark; without one UTF-8, or else Windows-1252."""
    start = start_of(content, 4)
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    if encoding is None:
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for chunk in chunks(content):
                if decoder.getstate()[0] or not chunk.isascii():
                    decoder.decode(chunk)
            decoder.decode(b"", final=True)
            return content
        except UnicodeDecodeError:
            encoding = "cp1252"
    require("max_memory_bytes", 3 * size_of(content), "The memory in bytes for decoding the file")
    return b"".join(text.encode() for text in codecs.iterdecode(chunks(content), encoding))
