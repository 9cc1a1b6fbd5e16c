"""From a query's words, pictures and ids to the one vector that is searched for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.index.catalogue import Connection, Kind
from crosslens.index.query import Query
from crosslens.index.sketch_search import fitted_to_corpus
from crosslens.index.views import View
from crosslens.models.arrays import Modality, Vectors, unit
from crosslens.models.model import Model


@dataclass
class EncodedQuery:
    """Backbone vectors, under the names of the query's fields."""

    vectors: dict[str, Vectors] = field(default_factory=dict)
    truncated: bool = False


class Part(NamedTuple):
    id: int
    kind: Kind
    row: int


def encode_query(model: Model, query: Query) -> EncodedQuery:
    backbone, encoded = model.backbone, EncodedQuery()
    if query.image is not None:
        encoded.vectors["image"] = backbone.encode_picture_query(
            backbone.decode(query.image).pixels
        )
    if query.sketch is not None:
        from crosslens.corpus.sketches import read_sketch

        encoded.vectors["sketch"] = backbone.encode_picture_query(read_sketch(query.sketch))
    if query.vector is not None:
        given = np.array(query.vector)
        if len(given) != backbone.dimension or not given.any():
            raise InputError(f"The vector must have {backbone.dimension} numbers, not all zero.")
        encoded.vectors["vector"] = unit(given / np.abs(given).max())
    for name, text in (("text", query.text), ("avoid", query.avoid)):
        if text:
            encoded.vectors[name], truncated = backbone.encode_text_query(text)
            encoded.truncated |= truncated
    return encoded


def query_vector(
    db: Connection, view: View, model: Model, query: Query, encoded: EncodedQuery
) -> Vectors:
    """A weighted sum of the query's parts, so that a result's score is the sum of theirs."""

    def searched(modality: Modality | None, vector: Vectors) -> Vectors:
        return model.query(modality, query.target, vector[None])[0]

    vectors, main = encoded.vectors, None
    if "image" in vectors:
        main = searched("image", vectors["image"])
    elif "sketch" in vectors:
        main = searched("sketch", vectors["sketch"])
        main = fitted_to_corpus(main, view.shelves[query.target])
    elif "vector" in vectors:
        main = searched(None, vectors["vector"])
    elif query.like:
        if not (part := find_part(db, view, query.like)):
            raise NotFoundError(f"There is no item {query.like!r}.")
        main = searched(part.kind, view.generation.backbone.read(np.array([part.row]))[0])
    if "text" in vectors:
        words = searched("text", vectors["text"])
        main = words if main is None else (1 - query.text_weight) * main + query.text_weight * words
    assert main is not None
    if "avoid" in vectors:
        main = main - query.avoid_weight * searched("text", vectors["avoid"])
    return unit(main)


def find_part(db: Connection, view: View, result_id: str) -> Part | None:
    """An item's picture or text, or for `ID#N` the Nth caption of item ID."""
    select = """SELECT parts.id, kind, row FROM items JOIN parts ON item = number
        JOIN vectors USING (content) WHERE items.id = ? AND store = ? AND {} ORDER BY kind"""
    store = view.generation.store
    found = db.execute(select.format("position = 0"), [result_id, store]).fetchone()
    if not found:
        item_id, _, position = result_id.rpartition("#")
        caption = select.format("kind = 'text' AND CAST(position AS TEXT) = ?")
        found = db.execute(caption, [item_id, store, position]).fetchone()
    return found and Part(*found)
