"""The numerical conditions that every operation runs under."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 (loads its BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _OneBlasThread:
    """Chunks run on our own threads. The setting is the process's, so the last operation out restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._before = [
                    (library, count) for library in _libraries() if (count := library.num_threads) > 1
                ]
                for library, _ in self._before:
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._before:
                    library.set_num_threads(count)


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_one_blas_thread = _OneBlasThread()


def computing(operation: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Infinities and NaN are values here, and BLAS keeps to one thread."""

    @wraps(operation)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _one_blas_thread, np.errstate(all="ignore"):
            return operation(*arguments, **keywords)

    return wrapped
