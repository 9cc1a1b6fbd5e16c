"""Small file operations that caches and collections share."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomically(destination: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes its name only once it is whole."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f".{destination.name}.{uuid4().hex[:8]}.partial")
    try:
        yield scratch
        for path in (*scratch.rglob("*"), scratch):
            flush_to_disk(path)
        scratch.replace(destination)
        flush_to_disk(destination.parent)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
