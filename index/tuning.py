"""Find the cheapest IVF search settings that reach a recall target, by measuring them.

Text and sketch queries lie far from the pictures that they find, and need a deeper search than
pictures do. So each kind of query has to reach the target by itself.
"""

from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np

from crosslens.index.vectors import Integers, VectorFile
from crosslens.models.arrays import Vectors

K = 10
_DEPTHS = (30, 50, 80, 120, 180, 270, 400, 600, 900, 1400, 2000)

# Measured costs for each vector, in units of scanning one compressed code.
_RESCORING_COST = 60
_EXACT_COST = 12


@dataclass(frozen=True)
class Tuning:
    lists_searched: int
    rescored: int
    recall: dict[str, float]


def tune(
    index: Any, vectors: VectorFile, rows: Integers, probes: dict[str, Vectors], target: float
) -> Tuning | None:
    """None if no setting reaches the target faster than exact search would."""
    queries = np.concatenate(list(probes.values()))
    kinds = np.repeat(list(probes), [len(each) for each in probes.values()])
    truth = _exact_scores(queries, vectors, rows, K + 1)
    # A probe drawn from the collection finds itself, which says nothing about the index.
    own = truth[:, 0] > 0.999 * np.vecdot(queries, queries)
    cutoffs = np.where(own, truth[:, K], truth[:, K - 1]) - 1e-5

    best, best_cost = None, _EXACT_COST * len(rows)
    for lists in np.unique(np.geomspace(2, index.nlist, 28).round().astype(int)).tolist():
        scanning = lists * len(rows) / index.nlist
        depths = [each for each in _DEPTHS if scanning + each * _RESCORING_COST < best_cost]
        if not depths:
            break
        _, found = index.search(queries, depths[-1], params=faiss.SearchParametersIVF(nprobe=lists))
        # Judged by score rather than by id, so that any of several equal vectors counts.
        hits = np.array(
            [
                (vectors.scores(rows[positions], query) >= cutoff) & (positions >= 0)
                for query, positions, cutoff in zip(queries, found, cutoffs, strict=True)
            ]
        )
        for depth in depths:
            recalls = (hits[:, :depth].sum(axis=1) - own).clip(0, K) / K
            by_kind = {kind: recalls[kinds == kind] for kind in probes}
            if all(_pessimistic(each) >= target for each in by_kind.values()):
                recall = {kind: round(float(each.mean()), 4) for kind, each in by_kind.items()}
                best, best_cost = Tuning(lists, depth, recall), scanning + depth * _RESCORING_COST
                break
    return best


def _pessimistic(recalls: Vectors) -> float:
    """Users' queries are not the probes, so leave a margin of two standard errors."""
    return float(recalls.mean() - 2 * recalls.std() / np.sqrt(len(recalls)))


def _exact_scores(queries: Vectors, vectors: VectorFile, rows: Integers, count: int) -> Vectors:
    """Each query's `count` best scores, best first."""
    best = np.empty((len(queries), 0), np.float32)
    for block in vectors.blocks(rows):
        scores = np.concatenate([best, queries @ block.T], axis=1)
        best = np.partition(scores, -count, axis=1)[:, -count:]
    return np.sort(best, axis=1)[:, ::-1]
