"""Cut the page that a cursor asks for out of a scope's ranking."""

import numpy as np

from crosslens.index.cursors import Cursor
from crosslens.index.query import Query
from crosslens.index.scopes import Hits, Scope, Subject, merged_hits
from crosslens.index.shelves import Mask
from crosslens.index.vectors import Integers
from crosslens.models.arrays import Vectors
from crosslens.models.match_strength import RESULTS_JUDGED

DUPLICATE_COSINE = 0.95
_FEW_PAIRS = 40_000


def next_page(scope: Scope, query: Query, cursor: Cursor, subject: Subject | None) -> Hits:
    """What follows the cursor: more than k parts, or else all that there are."""
    last_score, own = np.float32(cursor.last_score), subject.parts if subject else ()
    count = max(cursor.shown + query.k, RESULTS_JUDGED) + 1 + len(own)
    while True:
        hits = _with_pinned(scope, scope.rank(cursor.vector, count + len(cursor.pinned)), cursor)
        if own:
            hits = hits[~np.isin(hits.parts, own)]
        if newest := cursor.newest_parts:
            hits = hits[hits.parts <= np.take(newest, hits.parts % len(newest))]
        if query.target == "video":
            hits = hits[_first_of_each(hits.items)]
        finished = hits.complete
        if query.min_score is not None:
            good_enough = hits.scores >= np.float64(query.min_score)
            hits, finished = hits[good_enough], finished or not good_enough.all()
        if query.collapse:
            hits = hits[_distinct(scope.vectors(hits.parts))]
        tied = (hits.scores == last_score) & (hits.parts > cursor.last_part)
        hits = hits[(hits.scores < last_score) | tied]
        if finished or len(hits) > query.k:
            return hits
        count *= 4


def _with_pinned(scope: Scope, hits: Hits, cursor: Cursor) -> Hits:
    if not cursor.pinned:
        return hits
    parts, scores = zip(*cursor.pinned, strict=True)
    pinned = scope.pinned(np.array(parts), np.array(scores, np.float32))
    return merged_hits([pinned, hits[~np.isin(hits.parts, parts)]])


def _first_of_each(items: Integers) -> Mask:
    keep = np.zeros(len(items), bool)
    keep[np.unique(items, return_index=True)[1]] = True
    return keep


def _distinct(vectors: Vectors) -> Mask:
    """Which vectors are not near-duplicates of a kept one before them."""
    keep = np.zeros(len(vectors), bool)
    kept, count = np.empty_like(vectors), 0
    for start in range(0, len(vectors), 256):
        block = vectors[start : start + 256]
        repeats = _cosines(block, kept[:count]).max(axis=1, initial=0) >= DUPLICATE_COSINE
        for offset, alike in enumerate(_cosines(block, block) >= DUPLICATE_COSINE):
            if not repeats[offset]:
                keep[start + offset], kept[count] = True, block[offset]
                count += 1
                repeats |= alike
    return keep


def _cosines(rows: Vectors, columns: Vectors) -> Vectors:
    """For a page's few, BLAS would wake threads that then spin for a tenth of a second."""
    is_few = len(rows) * len(columns) <= _FEW_PAIRS
    return np.vecdot(rows[:, None], columns) if is_few else rows @ columns.T
