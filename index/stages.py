"""How long the stages of a search take, for whoever asks to be told."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

observer: ContextVar[Callable[[str, float], None] | None] = ContextVar("observer", default=None)
"""Called with a stage's name and its seconds."""


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        if observe := observer.get():
            observe(name, time.perf_counter() - started)
