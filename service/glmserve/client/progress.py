"""A progress bar for work that lasts."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Report = Callable[[str, int, int | None], None]
"""Takes what is being counted, the steps done, and their total if that is known."""

PATIENCE_SECONDS = 1
"""Work that ends sooner has no bar, and is no job."""
POLL_SECONDS = 0.1


def is_watched() -> bool:
    """In a terminal or a notebook. A log file has no use for a bar."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(*, visible: bool) -> Iterator[Report]:
    """Drawn on standard error from the first report, and wiped at the end."""
    bar: Any = None

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal bar
        if not visible:
            return
        if bar is None or (bar.desc, bar.total) != (stage, total) or done < bar.n:
            from tqdm import tqdm

            if bar is not None:
                bar.close()
            bar = tqdm(desc=stage, total=total, initial=done, unit="", leave=False, miniters=0)
        bar.update(done - bar.n)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
