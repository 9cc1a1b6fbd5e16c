"""Printing for people."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


def show(line: str) -> None:
    """Print a line of users' text, whose control characters must not reach a terminal."""
    print("".join(each if each.isprintable() else repr(each)[1:-1] for each in line), flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A bar with rate and time left, which appears only if there is work."""
    bars: list[tqdm] = []

    def advance(done: int, total: int) -> None:
        if not bars or (done == 0 and bars[-1].n):
            bars.clear()
            pause = 0.2 if sys.stderr.isatty() else 10  # A log file gets a line now and then.
            bars.append(tqdm(total=total, unit=f" {unit}", smoothing=0.05, mininterval=pause))
        bars[-1].update(done - bars[-1].n)
        if done == total:
            bars[-1].close()

    try:
        yield advance
    finally:
        for bar in bars:
            bar.close()
