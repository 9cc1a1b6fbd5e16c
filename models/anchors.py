"""A sample of a bundle's training vectors, by which it knows where its training applies."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Vectors, times, unit

MOST_ANCHORS = 4096
_NEIGHBOURS = 16
_ROWS_AT_ONCE = 2048
_UNFAMILIAR_TO_FAMILIAR = (1, 15)

Percentiles = tuple[int, int]


class Anchors:
    """Of one modality. Their backbone vectors are stored, and two statistics of them.

    `closeness` has the percentiles 0 to 100 of an anchor's centred cosine to the nearest anchor
    of another picture. `least_hubness` is about the least that the other modality's anchors have.
    """

    def __init__(self, vectors: NDArray[Any], closeness: Vectors, least_hubness: Vectors) -> None:
        self._vectors = vectors.astype(np.float32)
        self._closeness, self._least_hubness = closeness, least_hubness
        self._centre = self._vectors.mean(axis=0)
        self._centred = unit(self._vectors - self._centre)

    def gate(self, vectors: Vectors, between: Percentiles = _UNFAMILIAR_TO_FAMILIAR) -> Vectors:
        """From 0 to 1, as a vector's closeness to the anchors passes two percentiles of theirs."""
        low, high = self._closeness[list(between)]
        cosines = _in_blocks(unit(vectors - self._centre), self._centred)
        nearest = np.concatenate([block.max(axis=1) for block in cosines])
        return np.clip((nearest - low) / max(high - low, np.float32(1e-6)), 0, 1)

    def hubness(self, items: Vectors) -> Vectors:
        """How well items of the other modality match the anchors that they match best.

        An item that scores high for many queries crowds out the right one. The floor keeps an
        item from an unrelated domain from gaining by its being unrelated.
        """
        means = [_mean_of_best(block) for block in _in_blocks(items, self._vectors)]
        return np.maximum(np.concatenate(means) - self._least_hubness, 0)


def anchor_tensors(
    vectors: Vectors, pictures: NDArray[Any], others: Vectors, others_pictures: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    """The arguments of `Anchors`. A picture's own captions say nothing of a new picture's."""
    centred = unit(vectors - vectors.mean(axis=0))
    nearest = np.where(pictures[:, None] == pictures, -1, centred @ centred.T).max(axis=1)
    hubness = _mean_of_best(np.where(others_pictures[:, None] == pictures, -1, others @ vectors.T))
    return {
        "vectors": vectors.astype(np.float16),
        "closeness": np.percentile(nearest, range(101)).astype(np.float32),
        "least_hubness": np.percentile(hubness, [2]).astype(np.float32),
    }


def _in_blocks(rows: Vectors, anchors: Vectors) -> Iterator[Vectors]:
    for start in range(0, len(rows) or 1, _ROWS_AT_ONCE):
        yield times(rows[start : start + _ROWS_AT_ONCE], anchors.T)


def _mean_of_best(scores: Vectors) -> Vectors:
    count = min(_NEIGHBOURS, (scores.shape[1] + 3) // 4)
    scores.partition(-count, axis=1)
    return scores[:, -count:].mean(axis=1)
