"""Show how far a long command has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A bar with rate and time left, which appears only if there is work."""
    bar: tqdm | None = None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is None or (done == 0 and bar.n):
            pause = 0.2 if sys.stderr.isatty() else 10  # A log file gets a line now and then.
            bar = tqdm(total=total, unit=f" {unit}", smoothing=0.05, mininterval=pause)
        bar.update(done - bar.n)
        if done == total:
            bar.close()

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
