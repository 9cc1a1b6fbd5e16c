"""Vectors on disk: rows of little-endian float16, appended to and memory-mapped."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.errors import StorageError
from crosslens.models.arrays import Vectors
from crosslens.models.files import flush_to_disk

Integers = NDArray[np.int64]
_HALF = np.dtype("<f2")
_ROWS_IN_CACHE = 128


def integers(db: Connection, sql: str, *parameters: Any) -> Integers:
    """Every value of every row, as one array."""
    return np.fromiter(chain.from_iterable(db.execute(sql, parameters)), np.int64)


@contextmanager
def faiss_on_this_thread() -> Iterator[None]:
    """Idle OpenMP workers spin, and take a core from the next encoding."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


@dataclass(frozen=True)
class VectorFile:
    """The first `rows` rows of a file. They never change, so readers need no lock."""

    path: Path
    dimension: int
    rows: int

    @property
    def size_bytes(self) -> int:
        return self.rows * self.dimension * _HALF.itemsize

    @cached_property
    def mapped(self) -> NDArray[np.float16]:
        if not self.rows:
            return np.empty((0, self.dimension), _HALF)
        self._check_whole()
        return np.asarray(np.memmap(self.path, _HALF, "r", shape=(self.rows, self.dimension)))

    def read(self, rows: Integers) -> Vectors:
        with faiss_on_this_thread():  # It widens float16 four times as fast as NumPy.
            return _decoder(self.dimension).decode(self.mapped.take(rows, axis=0).view(np.uint8))

    def blocks(self, rows: Integers, size: int = 8192) -> Iterator[Vectors]:
        return (self.read(rows[start : start + size]) for start in range(0, len(rows), size))

    def stored_blocks(self, rows: Integers, size: int = 8192) -> Iterator[NDArray[np.float16]]:
        """For copying: as they are on disk."""
        return (self.mapped.take(rows[at : at + size], axis=0) for at in range(0, len(rows), size))

    def scores(self, rows: Integers, query: Vectors) -> Vectors:
        """Exact scores. Cursors rely on a row's score not depending on the rows around it."""
        parts = [np.vecdot(block, query) for block in self.blocks(rows, _ROWS_IN_CACHE)]
        return np.concatenate(parts) if parts else np.empty(0, np.float32)

    def append(self, vectors: NDArray[np.floating]) -> "VectorFile":
        """Write after the committed rows, over anything that a crashed writer left there."""
        if self.rows:
            self._check_whole()
        with os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            file.seek(self.size_bytes)
            file.write(np.ascontiguousarray(vectors, _HALF).data)
            file.flush()
            os.fsync(file.fileno())
        if not self.rows:
            flush_to_disk(self.path.parent)
        return VectorFile(self.path, self.dimension, self.rows + len(vectors))

    def _check_whole(self) -> None:
        if self.path.stat().st_size < self.size_bytes:
            raise StorageError(f"{self.path} is cut short; restore a backup or index afresh.")


@cache
def _decoder(dimension: int) -> Any:
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)
