"""The one search function: a query in, a page of results out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from crosslens.corpus.errors import NotFoundError
from crosslens.index.catalogue import MODALITY
from crosslens.index.cursors import Cursor, read_cursor
from crosslens.index.query import Answer, Query
from crosslens.index.query_vectors import EncodedQuery, encode_query, query_vector
from crosslens.index.ranking import next_page
from crosslens.index.scopes import Hits, Scope, Subject
from crosslens.index.sketch_search import expanded
from crosslens.index.stages import stage
from crosslens.models.arrays import Modality, Vectors
from crosslens.models.match_strength import RESULTS_JUDGED, is_weak_match
from crosslens.models.model import Model

OpenScope = Callable[[Model, Query], AbstractContextManager[Scope]]
"""Raises ModelChangedError if what it would search is not that model's."""


def search(open_scope: OpenScope, model: Model, query: Query) -> Answer:
    # Encoding takes most of the time, and holds no snapshot open.
    encoded = None if query.cursor else encode_query(model, query)
    with stage("search"), open_scope(model, query) as scope:
        liked = scope.liked(query.like, model.reads_thumbnails) if query.like else None
        if not encoded:
            cursor = read_cursor(scope.name, query, model.dimension)
            page, weak_match = next_page(scope, query, cursor, liked), None
        elif query.like and not liked:
            raise NotFoundError(f"There is no item {query.like!r}.")
        else:
            subject = liked or encoded.subject()
            page, cursor = first_page(scope, model, query, encoded, subject)
            best = scope.vectors(page.parts[:RESULTS_JUDGED])
            weak_match = _is_weak(model, query, encoded, subject, best, scope.size)
        shown, next_cursor = page[: query.k], None
        if len(page) > query.k:
            next_cursor = replace(
                cursor,
                newest_parts=cursor.newest_parts or scope.newest_parts,
                shown=cursor.shown + query.k,
                last_score=shown.scores.item(-1),
                last_part=shown.parts.item(-1),
            ).write(scope.name, query)
        results = scope.results(shown)
        if results and encoded and query.image and query.target == "video":
            [picture], top = encoded.thumbnails, results[0]
            time = scope.exact_time(top.number, cursor.vector, picture) if picture else None
            top.time = top.time if time is None else time
        return Answer(
            results=results,
            next_cursor=next_cursor,
            truncated=cursor.truncated,
            weak_match=weak_match,
        )


def first_page(
    scope: Scope, model: Model, query: Query, encoded: EncodedQuery, subject: Subject
) -> tuple[Hits, Cursor]:
    """The part of a search between the encoder and the metadata. Evaluation enters here."""
    cursor = Cursor(query_vector(scope, model, query, encoded, subject), encoded.truncated)
    is_plain = len(query.given) == len(subject.vectors) == 1 and not query.avoid
    if is_plain and query.expand and subject.modality == "sketch" and query.target == "image":
        cursor = expanded(cursor, scope)
    # Rounded as a cursor stores it, so that every page ranks alike.
    cursor = replace(cursor, vector=cursor.vector.astype(np.float16).astype(np.float32))
    if is_plain and query.rerank:
        cursor = _reranked(cursor, scope, model, MODALITY[query.target], subject)
    return next_page(scope, query, cursor, subject), cursor


def _reranked(
    cursor: Cursor, scope: Scope, model: Model, target: Modality, subject: Subject
) -> Cursor:
    """Pin the best results at the scores that the model's fusion network gives them."""
    if not subject.modality or not (depth := model.rerank_depth(subject.modality, target)):
        return cursor
    best = scope.rank(cursor.vector, depth)[:depth]
    candidates = scope.vectors(best.parts)
    scores = model.rerank(subject.modality, target, subject.vectors[0], candidates, best.scores)
    return cursor.pinning(best.parts, scores)


def _is_weak(
    model: Model, query: Query, encoded: EncodedQuery, subject: Subject, best: Vectors, size: int
) -> bool:
    """A query in two parts is weak if both are."""
    parts = [(subject.modality, each) for each in subject.vectors]
    if query.text and len(query.given) > 1:
        parts.append(("text", encoded.vectors["text"]))
    target = MODALITY[query.target]
    return all(is_weak_match(model, modality, target, each, best, size) for modality, each in parts)
