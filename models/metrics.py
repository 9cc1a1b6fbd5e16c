"""Retrieval metrics, a value a query, and bootstrap intervals for their means.

`hits` is (queries, ranks): whether the result at each rank, best first, is a right one.
"""

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Vectors

Hits = NDArray[np.bool_]
Values = NDArray[np.float64]

_RESAMPLES = 2000


def recall_at(hits: Hits, k: int) -> Values:
    """R@K as the retrieval literature has it: whether any right result is in the top K."""
    return np.asarray(hits[:, :k].any(axis=1), float)


def reciprocal_rank(hits: Hits) -> Values:
    """Of the first right result; 0 if there is none."""
    return hits.any(axis=1) / (hits.argmax(axis=1) + 1)


def precision_at(hits: Hits, k: int) -> Values:
    return hits[:, :k].sum(axis=1) / k


def average_precision(hits: Hits) -> Values:
    """Over the whole ranking, which must hold every right result."""
    queries, ranks = np.divmod(np.flatnonzero(hits), hits.shape[1])
    counts = np.bincount(queries, minlength=len(hits))
    found_before = np.arange(len(queries)) - (counts.cumsum() - counts)[queries]
    return np.bincount(queries, (found_before + 1) / (ranks + 1), len(hits)) / counts.clip(1)


def ranked_hits(scores: Vectors, right: Hits) -> Hits:
    """`right` in the order of `scores`, best first. A right result loses any tie.

    It rides in each score's last bit, since sorting is several times as fast as `argsort`.
    """
    keys = np.negative(scores, dtype=np.float32, order="C")
    bits = keys.view(np.int32)
    bits &= ~1
    bits |= right ^ (bits < 0)
    keys.sort(axis=1)
    return (bits & 1).astype(bool) ^ (bits < 0)


def bootstrap_interval(values: Values, groups: NDArray[np.str_]) -> tuple[float, float]:
    """A 95% interval for the mean. Pass per-query differences to compare two models, paired.

    Whole groups are resampled, since the queries about one picture are not independent.
    """
    _, numbers = np.unique(groups, return_inverse=True)
    sums, counts = np.bincount(numbers, values), np.bincount(numbers)
    drawn = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    low, high = np.quantile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)
