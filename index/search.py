"""The one search function: a query in, a page of results out."""

import json
from dataclasses import replace

import numpy as np

from crosslens.index.catalogue import Catalogue, Connection
from crosslens.index.cursors import Cursor, read_cursor
from crosslens.index.fields import merged
from crosslens.index.filters import Filter
from crosslens.index.items import THUMBNAIL_OF_ITEM
from crosslens.index.query import Answer, Query, Result
from crosslens.index.query_vectors import EncodedQuery, encode_query, find_part, query_vector
from crosslens.index.ranking import next_page, ranker
from crosslens.index.shelves import Ranking
from crosslens.index.sketch_search import expanded
from crosslens.index.views import View, Views
from crosslens.models.model import Model


def search(catalogue: Catalogue, views: Views, model: Model, query: Query) -> Answer:
    # Encoding takes most of the time, and holds no snapshot open.
    encoded = None if query.cursor else encode_query(model, query)
    with views.read() as (db, view):
        shelf, ranking_name = view.shelves[query.target], f"{catalogue.uuid} {view.generation.id}"
        start = encoded or read_cursor(ranking_name, query, model.dimension)
        page, cursor = retrieve(db, view, model, query, start)
        positions, scores = page.positions[: query.k], page.scores[: query.k].tolist()
        parts = shelf.parts[positions].tolist()
        next_cursor = weak_match = None
        if len(page.positions) > query.k:
            reached = {"last_score": scores[-1], "last_part": parts[-1]}
            next_cursor = replace(cursor, shown=cursor.shown + query.k, **reached).write(
                ranking_name, query
            )
        if encoded and query.is_only("text") and query.target == "image":
            best = view.generation.backbone.read(shelf.rows[positions[:1]])
            weak_match = not len(best)
            if len(best):
                unrelated = np.vecdot(model.generic.texts, best[0])
                score = encoded.vectors["text"] @ best[0]
                weak_match = bool(score < unrelated.mean() + 3.3 * unrelated.std())
        return Answer(
            results=_results(db, parts, scores),
            next_cursor=next_cursor,
            truncated=cursor.truncated,
            weak_match=weak_match,
        )


def retrieve(
    db: Connection, view: View, model: Model, query: Query, start: EncodedQuery | Cursor
) -> tuple[Ranking, Cursor]:
    """The part of a search between the encoder and the metadata. Evaluation enters here."""
    shelf = view.shelves[query.target]
    rank = ranker(shelf, Filter(db, query.filter) if query.filter else None)
    if isinstance(start, Cursor):
        cursor = start
    else:
        cursor = Cursor(
            query_vector(db, view, model, query, start), start.truncated, shelf.last_part
        )
        if query.expand and query.is_only("sketch") and query.target == "image":
            cursor = expanded(cursor, view.generation.backbone, shelf, rank)
        # Rounded as a cursor stores it, so that every page ranks alike.
        cursor = replace(cursor, vector=cursor.vector.astype(np.float16).astype(np.float32))
    itself = find_part(db, view, query.like) if query.like else None
    return next_page(view, rank, query, cursor, itself.id if itself else 0), cursor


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
