"""Runs a function over partitions on Dask workers. Only the function and its results travel."""

import asyncio
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import cloudpickle
import distributed
import numpy as np
from threadpoolctl import threadpool_limits

from glmserve import control
from glmserve.allocator import keep_freed_memory
from glmserve.errors import Unavailable
from glmserve.settings import GIB, Settings

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 2
_SILENT_SECONDS = 6
_POLL_SECONDS = 0.2
_RUN_LENGTHS = (1, 2, 4, 8, 16)
_PROGRAM_BYTES = 200_000_000
_THREAD_BYTES = 100_000_000


class Cluster:
    """Connects at first use, and again after the scheduler was lost."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None
        self._lock = threading.Lock()
        self._failed_at = -math.inf

    def map(
        self, function: Callable[[Sequence[Item], int], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """A task for each run of items. A run goes to the same worker each time, for its cache."""
        limits = {name: value for name, value in control.settings() if name.startswith("max_")}
        work = cloudpickle.dumps((function, limits))
        pending: deque[Any] = deque()
        try:
            client = self._connected()
            threads = _threads(client)
            length = _run_length(len(items), len(threads))
            for turn, start in enumerate(range(0, len(items), length)):
                pending.append(
                    client.submit(
                        _on_worker,
                        work,
                        cloudpickle.dumps(items[start : start + length]),
                        key=f"glmserve-{uuid.uuid4().hex}",
                        workers=[threads[turn % len(threads)]],
                        allow_other_workers=True,
                    )
                )
                if len(pending) >= 3 * len(threads):
                    yield _result(client, pending.popleft())
            while pending:
                yield _result(client, pending.popleft())
        except distributed.KilledWorker as error:
            detail = (
                "Dask workers died again and again on one partition. Give them more memory or fewer threads."
            )
            raise Unavailable("cluster_unavailable", detail) from error
        except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
            self.close()
            detail = (
                "The Dask scheduler at GLMSERVE_SCHEDULER does not answer. Other data can still be fitted."
            )
            raise Unavailable("cluster_unavailable", detail) from error
        finally:
            for future in pending:
                future.release()

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(OSError):
                client.close(timeout=1)

    def _connected(self) -> Any:
        """Requests that waited for a failed attempt share its failure."""
        asked = time.monotonic()
        with self._lock:
            if self._client is None or self._client.status != "running":
                self.close()
                if asked < self._failed_at:
                    raise ConnectionError
                try:
                    self._client = distributed.Client(
                        self._address, timeout=_CONNECT_SECONDS, set_as_default=False
                    )
                except (OSError, ValueError) as error:
                    self._failed_at = time.monotonic()
                    raise ConnectionError from error
                self._client.scheduler_comm.interval = 0  # or a sweep's second task waits 10 ms for company
            return self._client


def _run_length(n_items: int, n_threads: int) -> int:
    """The length at which the busiest thread ends first, if a task costs as much again as one item."""
    return min(_RUN_LENGTHS, key=lambda length: math.ceil(n_items / (length * n_threads)) * (length + 1))


def _threads(client: Any) -> list[str]:
    """Each worker's address, once for each of its threads. A worker that restarts is waited for."""
    deadline = time.monotonic() + _SILENT_SECONDS

    def in_time() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    while not (counts := _awaited(client, client.nthreads, in_time)):
        if time.monotonic() > deadline - 1:
            raise Unavailable("cluster_unavailable", "The Dask scheduler has no workers. Start some.")
        time.sleep(_POLL_SECONDS)
    return [worker for worker, count in sorted(counts.items()) for _ in range(count)]


def _result(client: Any, future: Any) -> Any:
    """A task may take any time, as long as the scheduler answers and has workers."""
    return cloudpickle.loads(_awaited(client, partial(client.gather, future), partial(_threads, client)))


def _awaited(client: Any, ask: Callable[..., Any], meanwhile: Callable[[], object]) -> Any:
    """Dask's own blocking calls cannot be cancelled, and wait for a lost scheduler for ever."""

    async def asked() -> Any:
        return await ask(asynchronous=True)

    if client.status != "running":
        raise ConnectionError
    answer = asyncio.run_coroutine_threadsafe(asked(), client.loop.asyncio_loop)
    try:
        while True:
            control.checkpoint()
            if wait([answer], _POLL_SECONDS).done:
                return answer.result()
            if client.status != "running":
                raise ConnectionError
            meanwhile()
    finally:
        answer.cancel()


def _on_worker(work: bytes, items: bytes) -> bytes:
    function, limits = cloudpickle.loads(work)
    room = _prepared_room()
    with control.running(control.Run(Settings.model_construct(**limits))), np.errstate(all="ignore"):
        return bytes(cloudpickle.dumps(function(cloudpickle.loads(items), room)))


@cache
def _prepared_room() -> int:
    """BLAS gets one thread a task. The cache gets what the work leaves of 60% of the worker's limit."""
    import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that it is limited too)

    threadpool_limits(1, "blas")
    keep_freed_memory()
    worker = distributed.get_worker()
    limit = worker.memory_manager.memory_limit or 4 * GIB
    return int(0.6 * limit - _PROGRAM_BYTES - _THREAD_BYTES * worker.state.nthreads)
