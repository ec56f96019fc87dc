"""A real server to time, and the row that a workload reports."""

import io
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, TypeVar

import httpx
import numpy as np
import orjson
import polars as pl

from glmserve.settings import CORES
from tests.servers import serving

Value = TypeVar("Value")

JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"


@dataclass(frozen=True)
class Result:
    """Seconds for us and each peer. `target` is how many times as fast as the fastest peer we mean to be.

    `difference` is the largest relative one between our answer and the peers', and `allowed` its limit.
    """

    workload: str
    ours: float
    peers: Mapping[str, float]
    target: float = 1.0
    difference: float = 0.0
    allowed: float = 1e-4
    note: str = ""

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.ours

    @property
    def verdict(self) -> str:
        if not self.difference <= self.allowed:
            return "DISAGREES"
        return "met" if self.ratio >= self.target else "MISSED"


@dataclass(frozen=True)
class Service:
    url: str
    folder: Path
    connection: HTTPConnection

    def store(self, columns: Mapping[str, Any]) -> str:
        """The id of the columns as a stored dataset."""
        buffer = io.BytesIO()
        pl.DataFrame(dict(columns)).write_ipc(buffer)
        return str(orjson.loads(self.send("/datasets", buffer.getvalue(), "application/octet-stream"))["id"])

    def send(self, path: str, body: bytes, content_type: str = JSON, accept: str = JSON) -> bytes:
        """By the standard library, whose own share of a small call is least."""
        try:
            self.connection.request("POST", path, body, {"Content-Type": content_type, "Accept": accept})
            reply = self.connection.getresponse()
        except ConnectionError:  # The server closes a connection that lay idle while a peer ran.
            self.connection.close()
            self.connection.request("POST", path, body, {"Content-Type": content_type, "Accept": accept})
            reply = self.connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(content.decode())
        return content

    def timed(
        self, path: str, request: Mapping[str, Any], repeats: int = 5, accept: str = JSON
    ) -> tuple[float, Any]:
        """The best time until the whole reply has arrived, and the reply."""
        body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
        seconds, reply = best(lambda: self.send(path, body, accept=accept), repeats)
        return seconds, orjson.loads(reply) if accept == JSON else pl.read_ipc_stream(reply)

    def uploaded(self, path: str, content: bytes, fields: Mapping[str, str]) -> tuple[float, Any]:
        """Likewise for a form with a file."""
        form = httpx.Request("POST", self.url, files={"data": content}, data=fields)
        body, content_type = form.read(), form.headers["Content-Type"]
        seconds, reply = best(lambda: self.send(path, body, content_type))
        return seconds, orjson.loads(reply)


def connected(url: str, folder: Path) -> Service:
    return Service(url, folder, HTTPConnection(url.removeprefix("http://")))


@contextmanager
def started() -> Iterator[Service]:
    """`glmserve` under default settings, on a free port and an empty folder."""
    with (
        tempfile.TemporaryDirectory() as name,
        serving(Path(name) / "log", workers=CORES, data_dir=Path(name) / "data") as server,
    ):
        yield connected(server.url, Path(name))


def best(work: Callable[[], Value], repeats: int = 5) -> tuple[float, Value]:
    """The least time and the last result. Runs stop after 5 s; quick ones go on for 0.2 s."""
    time.sleep(0.3)  # Threads that the last contender left spinning go to sleep.
    times: list[float] = []
    while not times or (sum(times) < 5 and (len(times) < repeats or (repeats > 1 and sum(times) < 0.2))):
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
    return min(times), value


def difference(ours: Any, theirs: Any) -> float:
    """The largest difference, relative to the largest of the peer's values."""
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def column(reply: Any, name: str = "estimate") -> list[float]:
    return [row[name] for row in reply["coefficients"]]
