"""Admission by memory: large requests of all workers together stay within one budget."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from glmserve.control import checkpoint, memory_claim
from glmserve.errors import Unavailable
from glmserve.jobs.presence import Presence
from glmserve.settings import Settings

MEMORY_PER_BYTE = 4
"""Memory to read a body and work on it, per byte of the body."""
PATIENCE_SECONDS = 10
"""How long a direct call waits for memory."""

_NEGLIGIBLE_SHARE = 1 / 1024


class MemoryLedger:
    """A claim is an empty file, named by its size, in the worker's folder, so a crash leaves no claim."""

    def __init__(self, settings: Settings, presence: Presence) -> None:
        self._budget, self._presence = settings.max_memory_bytes, presence

    @contextmanager
    def claimed(self, size: int, patience: float) -> Iterator[None]:
        """Claim `size`, and more as the work's own estimates rise. Wait up to `patience` seconds for room."""
        owner, held = threading.get_ident(), _NEGLIGIBLE_SHARE * self._budget

        def raise_to(needed: float) -> None:
            """Waiting with a claim, or on a thread that all work shares, could block the work waited for."""
            nonlocal held
            needed = min(needed, self._budget)
            if needed > held and threading.get_ident() == owner:
                claims.close()
                claims.callback(self._claim(int(needed), patience).unlink, missing_ok=True)
                held = needed

        token = memory_claim.set(raise_to)
        try:
            with ExitStack() as claims:
                raise_to(size)
                yield
        finally:
            memory_claim.reset(token)

    def _claim(self, size: int, patience: float) -> Path:
        claim = self._presence.folder / f"{size}.{secrets.token_hex(8)}.claim"
        give_up = time.monotonic() + patience
        while not self._enter(claim, size):
            if time.monotonic() > give_up:
                raise Unavailable(
                    "memory_full",
                    "Other work holds the memory that this request needs (GLMSERVE_MAX_MEMORY_BYTES). "
                    "Try again later, or send it with the header 'Prefer: respond-async' to let it wait.",
                )
            checkpoint()
            time.sleep(0.05)
        return claim

    def _enter(self, claim: Path, size: int) -> bool:
        with self._presence.exclusive():
            claims = [other for folder in self._presence.living() for other in folder.glob("*.claim")]
            if size + sum(int(other.name.partition(".")[0]) for other in claims) > self._budget:
                return False
            claim.touch()
            return True
