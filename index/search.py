"""The one search function: a query in, a page of results out."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crosslens.index.catalogue import Catalogue, Connection
from crosslens.index.cursors import Cursor, read_cursor
from crosslens.index.fields import merged
from crosslens.index.filters import Filter
from crosslens.index.items import THUMBNAIL_OF_ITEM
from crosslens.index.query import Answer, Query, Result
from crosslens.index.query_vectors import encode_query, find_part, query_vector
from crosslens.index.shelves import EXACT_LIMIT, Mask, Ranking, Selection, Shelf
from crosslens.index.views import View, Views
from crosslens.models.arrays import Vectors
from crosslens.models.model import Model

DUPLICATE_COSINE = 0.95
_REMEMBERED_FILTERS = 16

Ranker = Callable[[Vectors, int], Ranking]


def search(catalogue: Catalogue, views: Views, model: Model, query: Query) -> Answer:
    # Encoding takes most of the time, and holds no snapshot open.
    encoded = None if query.cursor else encode_query(model, query)
    with views.read() as (db, view):
        shelf = view.shelves[query.target]
        ranking_name = f"{catalogue.uuid} {view.generation.id}"
        if encoded:
            # Rounded as the cursor stores it, so that every page ranks alike.
            vector = query_vector(db, view, model, query, encoded).astype(np.float16)
            cursor = Cursor(vector.astype(np.float32), encoded.truncated, shelf.last_part)
        else:
            cursor = read_cursor(ranking_name, query, model.dimension)
        page = _page(db, view, query, cursor)
        positions, scores = page.positions[: query.k], page.scores[: query.k]
        next_cursor = None
        if len(page.positions) > query.k:
            next_cursor = replace(
                cursor,
                shown=cursor.shown + query.k,
                last_score=float(scores[-1]),
                last_part=int(shelf.parts[positions[-1]]),
            ).write(ranking_name, query)
        weak_match = None
        if (
            encoded
            and set(encoded.vectors) == {"text"}
            and query.target == "image"
            and not query.like
        ):
            best = view.generation.backbone.read(shelf.rows[positions[:1]])
            weak_match = model.is_weak_match(encoded.vectors["text"], best)
        return Answer(
            results=_results(db, shelf.parts[positions].tolist(), scores.tolist()),
            next_cursor=next_cursor,
            truncated=cursor.truncated,
            weak_match=weak_match,
        )


def _page(db: Connection, view: View, query: Query, cursor: Cursor) -> Ranking:
    """What follows the cursor: more than k parts, or else all that there are."""
    shelf = view.shelves[query.target]
    rank = _ranker(shelf, Filter(db, query.filter) if query.filter else None)
    itself = find_part(db, view, query.like) if query.like else None
    count = cursor.shown + query.k + 1 + bool(itself)
    while True:
        ranking = rank(cursor.vector, count)
        parts = shelf.parts[ranking.positions]
        ranking = ranking.where(
            (parts <= cursor.newest_part) & (parts != (itself.id if itself else 0))
        )
        finished = ranking.complete
        if query.min_score is not None:
            good_enough = ranking.scores >= np.float64(query.min_score)
            ranking, finished = ranking.where(good_enough), finished or not good_enough.all()
        if query.collapse:
            ranking = ranking.where(
                _distinct(view.generation.backbone.read(shelf.rows[ranking.positions]))
            )
        later = shelf.parts[ranking.positions] > cursor.last_part
        last_score = np.float32(cursor.last_score)
        ranking = ranking.where(
            (ranking.scores < last_score) | ((ranking.scores == last_score) & later)
        )
        if finished or len(ranking.positions) > query.k:
            return ranking
        count *= 4


def _ranker(shelf: Shelf, passes: Filter | None) -> Ranker:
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


def _results(db: Connection, parts: list[int], scores: list[float]) -> list[Result]:
    rows = db.execute(
        f"""SELECT items.id, number, source_metadata, user_metadata, text, parts.position,
            EXISTS (SELECT 1 {THUMBNAIL_OF_ITEM}),
            EXISTS (SELECT 1 FROM parts AS other WHERE other.item = number AND other.kind = 'image')
        FROM json_each(?) AS wanted CROSS JOIN parts ON parts.id = wanted.value
        JOIN items ON number = parts.item JOIN contents ON contents.id = parts.content
        ORDER BY wanted.key""",
        [json.dumps(parts)],
    )
    results = []
    for score, row in zip(scores, rows, strict=True):
        item_id, number, from_source, from_user, text, position, has_thumbnail, has_picture = row
        is_caption = text is not None and has_picture
        results.append(
            Result(
                id=f"{item_id}#{position}" if is_caption else item_id,
                score=score,
                number=number,
                metadata=merged(json.loads(from_source), json.loads(from_user)),
                has_thumbnail=has_thumbnail,
                text=text,
                item=item_id if is_caption else None,
            )
        )
    return results
