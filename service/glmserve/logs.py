"""One JSON object a line on standard error, with nothing in it that a client sent."""

import errno
import logging
import sqlite3
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from glmserve.errors import GlmserveError, PastLimit

_logger = logging.getLogger("glmserve")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname.lower()}
        if record.name == _logger.name:
            line |= {"event": record.msg, **getattr(record, "fields", {})}
        else:  # A library's arguments may quote a request, so only its template is kept.
            line |= {"event": "library", "logger": record.name, "message": str(record.msg).strip()}
        if record.exc_info and (error := record.exc_info[1]):  # So may an exception's message.
            frames = traceback.extract_tb(error.__traceback__)
            line["exception"] = type(error).__name__
            line["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return orjson.dumps(line | {"pid": record.process}).decode()


def configure(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=max(logging.WARNING, getattr(logging, level.upper())), handlers=[handler])
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    _logger.setLevel(level.upper())


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: Any) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})


def as_refusal(error: BaseException, **fields: Any) -> GlmserveError:
    """What to tell a client about any exception. One that was not foreseen is logged."""
    if isinstance(error, GlmserveError):
        return error
    log("failure", logging.ERROR, error, **fields)
    if isinstance(error, MemoryError):
        return PastLimit(
            "out_of_memory",
            "The machine ran out of memory before GLMSERVE_MAX_MEMORY_BYTES was reached. Ask for less.",
        )
    if (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)) or (
        getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    ):
        return PastLimit(
            "disk_full",
            "The disk that holds GLMSERVE_DATA_DIR is full. Delete datasets or jobs, or free space.",
        )
    return GlmserveError(
        "internal_error", "glmserve failed through a fault of its own. The service's log has the place."
    )
