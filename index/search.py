"""The one search function: a query in, a page of results out."""

import json
from dataclasses import replace

import numpy as np

from crosslens.corpus.errors import NotFoundError
from crosslens.index.catalogue import MODALITY, Catalogue, Connection, Kind
from crosslens.index.cursors import Cursor, read_cursor
from crosslens.index.fields import merged
from crosslens.index.filters import Filter
from crosslens.index.items import LOOKS_OF_ITEM
from crosslens.index.query import Answer, Query, Result
from crosslens.index.query_vectors import (
    EncodedQuery,
    Subject,
    encode_query,
    find_parts,
    query_vector,
    subject_of,
)
from crosslens.index.ranking import next_page, ranker
from crosslens.index.shelves import Ranker, Ranking
from crosslens.index.sketch_search import expanded
from crosslens.index.stages import stage
from crosslens.index.views import View, Views
from crosslens.models.arrays import Vectors
from crosslens.models.match_strength import RESULTS_JUDGED, is_weak_match
from crosslens.models.model import Model


def search(catalogue: Catalogue, views: Views, model: Model, query: Query) -> Answer:
    # Encoding takes most of the time, and holds no snapshot open.
    encoded = None if query.cursor else encode_query(model, query)
    with stage("search"), views.read() as (db, view):
        view.generation.check_is_of(model)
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
        if encoded:
            best = view.generation.backbone.read(shelf.rows[page.positions[:RESULTS_JUDGED]])
            weak_match = _is_weak(db, view, model, query, encoded, best)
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
    liked = find_parts(db, view, query.like) if query.like else None
    if isinstance(start, Cursor):
        cursor = start
    elif query.like and not liked:
        raise NotFoundError(f"There is no item {query.like!r}.")
    else:
        subject = subject_of(db, view, model, start, liked)
        vector = query_vector(view, model, query, start, subject)
        cursor = Cursor(vector, start.truncated, shelf.last_part)
        if query.expand and query.is_only("sketch") and query.target == "image":
            cursor = expanded(cursor, view.generation.backbone, shelf, rank)
        # Rounded as a cursor stores it, so that every page ranks alike.
        cursor = replace(cursor, vector=cursor.vector.astype(np.float16).astype(np.float32))
        if query.rerank and len(query.given) == len(subject.vectors) == 1 and not query.avoid:
            cursor = _reranked(cursor, view, model, query.target, subject, rank)
    itself = liked.ids if liked else np.empty(0, np.int64)
    return next_page(view, rank, query, cursor, itself), cursor


def _reranked(
    cursor: Cursor, view: View, model: Model, kind: Kind, subject: Subject, rank: Ranker
) -> Cursor:
    """Pin the best results at the scores that the model's fusion network gives them."""
    shelf, target = view.shelves[kind], MODALITY[kind]
    if not subject.modality or not (depth := model.rerank_depth(subject.modality, target)):
        return cursor
    best = rank(cursor.vector, depth)
    positions, scores = best.positions[:depth], best.scores[:depth]
    candidates = view.generation.backbone.read(shelf.rows[positions])
    scores = model.rerank(subject.modality, target, subject.vectors[0], candidates, scores)
    pinned = zip(shelf.parts[positions].tolist(), scores.astype(np.float32).tolist(), strict=True)
    return replace(cursor, pinned=tuple(pinned))


def _is_weak(
    db: Connection, view: View, model: Model, query: Query, encoded: EncodedQuery, best: Vectors
) -> bool:
    """A query in two parts is weak if both are."""
    liked = find_parts(db, view, query.like) if query.like else None
    subject = subject_of(db, view, model, encoded, liked)
    parts = [(subject.modality, each) for each in subject.vectors]
    if query.text and len(query.given) > 1:
        parts.append(("text", encoded.vectors["text"]))
    target = MODALITY[query.target]
    return all(is_weak_match(model, modality, target, each, best) for modality, each in parts)


def _results(db: Connection, parts: list[int], scores: list[float]) -> list[Result]:
    rows = db.execute(
        f"""SELECT items.id, number, source_metadata, user_metadata, text, parts.position,
            parts.time, {LOOKS_OF_ITEM}
        FROM json_each(?) AS wanted CROSS JOIN parts ON parts.id = wanted.value
        JOIN items ON number = parts.item JOIN contents ON contents.id = parts.content
        ORDER BY wanted.key""",
        [json.dumps(parts)],
    )
    results = []
    for score, row in zip(scores, rows, strict=True):
        item_id, number, from_source, from_user, text, position, time, version, kind = row
        is_caption = text is not None and kind is not None
        results.append(
            Result(
                id=f"{item_id}#{position}" if is_caption else item_id,
                score=score,
                number=number,
                metadata=merged(json.loads(from_source), json.loads(from_user)),
                picture_version=version,
                is_video=kind == "video",
                text=text,
                time=time,
                item=item_id if is_caption else None,
            )
        )
    return results
