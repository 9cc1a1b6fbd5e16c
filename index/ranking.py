"""Rank a shelf under a filter, and cut out the page that a cursor asks for."""

import numpy as np

from crosslens.index.cursors import Cursor
from crosslens.index.filters import Filter
from crosslens.index.query import Query
from crosslens.index.shelves import EXACT_LIMIT, Mask, Ranker, Ranking, Selection, Shelf
from crosslens.index.vectors import Integers
from crosslens.index.views import View
from crosslens.models.arrays import Vectors
from crosslens.models.match_strength import RESULTS_JUDGED

DUPLICATE_COSINE = 0.95
_REMEMBERED_FILTERS = 16


def ranker(shelf: Shelf, passes: Filter | None) -> Ranker:
    """Few items pass: score them all. Many do: sift the best, or else search only among them."""

    def remember(selection: Selection) -> Selection:
        assert passes
        if len(shelf.selections) >= _REMEMBERED_FILTERS:
            shelf.selections.clear()
        return shelf.selections.setdefault(passes.key, selection)

    selection = shelf.selections.get(passes.key) if passes else shelf.everything
    if passes and not selection and len(items := passes.items(EXACT_LIMIT + 1)) <= EXACT_LIMIT:
        selection = remember(shelf.of_items(items, exact=True))

    def rank(vector: Vectors, count: int) -> Ranking:
        nonlocal selection
        if not selection:
            assert passes
            best = shelf.rank(vector, 4 * count, shelf.everything)
            items = shelf.items[best.positions]
            best = best.where(np.isin(items, passes.among(items)))
            if len(best.positions) >= count:
                return best
            selection = remember(shelf.of_items(passes.items(), exact=False))
        return shelf.rank(vector, count, selection)

    return rank


def next_page(view: View, rank: Ranker, query: Query, cursor: Cursor, without: Integers) -> Ranking:
    """What follows the cursor: more than k parts, or else all that there are."""
    shelf, last_score = view.shelves[query.target], np.float32(cursor.last_score)
    count = max(cursor.shown + query.k, RESULTS_JUDGED) + 1 + len(without)
    while True:
        ranking = _with_pinned(shelf, rank(cursor.vector, count + len(cursor.pinned)), cursor)
        parts = shelf.parts[ranking.positions]
        ranking = ranking.where((parts <= cursor.newest_part) & ~np.isin(parts, without))
        if query.target == "video":
            ranking = ranking.where(_first_of_each(shelf.items[ranking.positions]))
        finished = ranking.complete
        if query.min_score is not None:
            good_enough = ranking.scores >= np.float64(query.min_score)
            ranking, finished = ranking.where(good_enough), finished or not good_enough.all()
        if query.collapse:
            vectors = view.generation.backbone.read(shelf.rows[ranking.positions])
            ranking = ranking.where(_distinct(vectors))
        tied = (ranking.scores == last_score) & (shelf.parts[ranking.positions] > cursor.last_part)
        ranking = ranking.where((ranking.scores < last_score) | tied)
        if finished or len(ranking.positions) > query.k:
            return ranking
        count *= 4


def _with_pinned(shelf: Shelf, ranking: Ranking, cursor: Cursor) -> Ranking:
    if not cursor.pinned:
        return ranking
    parts, scores = (np.array(column) for column in zip(*cursor.pinned, strict=True))
    positions, present = shelf.find(parts)
    rest = ranking.where(~np.isin(shelf.parts[ranking.positions], parts))
    positions = np.concatenate([positions, rest.positions])
    scores = np.concatenate([scores[present], rest.scores], dtype=np.float32)
    order = np.lexsort((positions, -scores))
    return Ranking(positions[order], scores[order], ranking.complete)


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
        repeats = (block @ kept[:count].T).max(axis=1, initial=0) >= DUPLICATE_COSINE
        for offset, alike in enumerate(block @ block.T >= DUPLICATE_COSINE):
            if not repeats[offset]:
                keep[start + offset], kept[count] = True, block[offset]
                count += 1
                repeats |= alike
    return keep
