"""Find the cheapest IVF search settings that reach a recall target, by measuring them.

Text and sketch queries lie far from the pictures that they find, and need a deeper search than
pictures do. So each kind of query has to reach the target by itself.
"""

from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from crosslens.index.vectors import Integers, VectorFile
from crosslens.models.arrays import Vectors

K = 10
_KNOWN_NEAREST = 64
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
    truth, nearest = _exact_search(queries, vectors, rows)
    # A probe drawn from the collection finds itself, which says nothing about the index.
    own = truth[:, 0] > 0.999 * np.vecdot(queries, queries)
    cutoffs = np.where(own, truth[:, K], truth[:, K - 1]) - 1e-5

    def is_right(query: int, found: Integers) -> NDArray[np.bool_]:
        """Judged by score rather than by id, so that any of several equal vectors counts."""
        if not (right := truth[query] >= cutoffs[query]).all():
            return np.isin(found, nearest[query, right])
        return (vectors.scores(rows[found], queries[query]) >= cutoffs[query]) & (found >= 0)

    best, best_cost = None, _EXACT_COST * len(rows)
    for lists in np.unique(np.geomspace(2, index.nlist, 28).round().astype(int)).tolist():
        scanning = lists * len(rows) / index.nlist
        depths = [each for each in _DEPTHS if scanning + each * _RESCORING_COST < best_cost]
        if not depths:
            break
        _, found = index.search(queries, depths[-1], params=faiss.SearchParametersIVF(nprobe=lists))
        hits = np.array([is_right(*each) for each in enumerate(found)])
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


def _exact_search(
    queries: Vectors, vectors: VectorFile, rows: Integers
) -> tuple[Vectors, Integers]:
    """Each query's best scores, best first, and their positions."""
    best, start = faiss.ResultHeap(len(queries), _KNOWN_NEAREST, keep_max=True), 0
    for block in vectors.blocks(rows):
        scores, found = faiss.knn(queries, block, _KNOWN_NEAREST, faiss.METRIC_INNER_PRODUCT)
        best.add_result(scores, found + start)
        start += len(block)
    best.finalize()
    return best.D, best.I
