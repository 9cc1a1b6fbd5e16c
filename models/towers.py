"""A tower turns inputs of one modality into vectors. Runtimes supply the arithmetic."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Vectors

Input = NDArray[Any]

Checked = tuple[Mapping[str, "Tower"], dict[str, Any]]
"""Towers by name, and each one's precision and cosine to float32."""

MEAN_COSINE, WORST_COSINE = 0.995, 0.99


def agrees(cosines: Vectors) -> bool:
    """With float32, well enough. An overflow gives NaN, which fails."""
    return bool(cosines.mean() >= MEAN_COSINE and cosines.min() >= WORST_COSINE)


@dataclass
class _Waiting:
    input: Input
    vector: Future[Vectors] = field(default_factory=Future)


class Tower(ABC):
    """Safe to call from many threads."""

    batch_size: int
    """Inputs that one stream takes at once."""
    streams: int
    """Batches that run side by side."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._turn = threading.Condition()
        self._running = False

    @abstractmethod
    def encode(self, inputs: Sequence[Input]) -> Vectors:
        """Unit vectors for one or more inputs, at the best throughput."""

    @abstractmethod
    def _encode_now(self, inputs: Sequence[Input]) -> Vectors:
        """Unit vectors for a few inputs, at the best latency."""

    def encode_query(self, input: Input) -> Vectors:
        """One vector. A lone query runs at once; those that arrive meanwhile share the next batch.

        There is no timer and no dispatcher: whichever caller finds the tower idle runs a batch.
        """
        mine = _Waiting(input)
        with self._turn:
            self._waiting.append(mine)
        while batch := self._next_batch(mine):
            try:
                vectors = self._encode_now([waiting.input for waiting in batch])
                for waiting, vector in zip(batch, vectors, strict=True):
                    waiting.vector.set_result(vector)
            except BaseException as error:
                for waiting in batch:
                    waiting.vector.set_exception(error)
            with self._turn:
                self._running = False
                self._turn.notify_all()
        return mine.vector.result()

    def _next_batch(self, mine: _Waiting) -> list[_Waiting]:
        with self._turn:
            self._turn.wait_for(lambda: mine.vector.done() or not self._running)
            if mine.vector.done():
                return []
            self._running = True
            capacity = self.batch_size * self.streams
            batch, self._waiting = self._waiting[:capacity], self._waiting[capacity:]
            return batch

    def _batches(self, inputs: Sequence[Input]) -> list[Input]:
        size = self.batch_size  # Read once: a GPU's may shrink at any time.
        return [np.stack(inputs[start : start + size]) for start in range(0, len(inputs), size)]
