"""Which workers are alive. Each locks its folder, and the system frees the lock however it dies."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


class Presence:
    """This worker among all that share a data folder, with a scratch folder that does not outlive it."""

    def __init__(self, data_dir: Path) -> None:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._root = data_dir / "workers"
        self._root.mkdir(mode=0o700, exist_ok=True)
        self.name = secrets.token_hex(8)
        self.folder = self._root / self.name
        self._alive = ExitStack()
        with self.exclusive():
            self.folder.mkdir()
            self._alive.enter_context(_locked(self.folder))
            self.living()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """One thread of all workers at a time."""
        with _locked(self._root):
            yield

    def living(self) -> list[Path]:
        """The folders of live workers, those of dead ones being removed. Call under `exclusive`."""
        folders = []
        for folder in filter(Path.is_dir, self._root.iterdir()):
            try:
                with _locked(folder, fcntl.LOCK_NB):
                    shutil.rmtree(folder, ignore_errors=True)
            except BlockingIOError:
                folders.append(folder)
        return folders

    def close(self) -> None:
        with self.exclusive():
            self._alive.close()
            self.living()
