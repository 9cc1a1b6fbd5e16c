"""From a query's words, pictures and ids to the one vector that is searched for."""

from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from crosslens.corpus.errors import InputError
from crosslens.corpus.pictures import make_thumbnail
from crosslens.index.catalogue import MODALITY
from crosslens.index.frames import clip_moments
from crosslens.index.query import Query
from crosslens.index.scopes import Scope, Subject
from crosslens.index.sketch_search import fitted_to_corpus
from crosslens.index.stages import stage
from crosslens.models.arrays import Modality, Vectors, unit
from crosslens.models.model import Model, Thumbnails

_MODALITIES: dict[str, Modality | None] = {
    "image": "image",
    "sketch": "sketch",
    "vector": None,
    "text": "text",
}


@dataclass
class EncodedQuery:
    """Backbone vectors, under the names of the query's fields. A clip has a row a frame."""

    vectors: dict[str, Vectors] = field(default_factory=dict)
    truncated: bool = False
    thumbnails: Thumbnails = ()
    """Of the picture or the clip's frames, for a model that reads them or to time a video."""

    def subject(self) -> Subject:
        name = next(name for name in _MODALITIES if name in self.vectors)
        return Subject(_MODALITIES[name], np.atleast_2d(self.vectors[name]), self.thumbnails)


def encode_query(model: Model, query: Query) -> EncodedQuery:
    backbone, encoded = model.backbone, EncodedQuery()
    with stage("decode") if query.image or query.sketch or query.video else nullcontext():
        name, pictures = _pictures(model, query)
    with stage("encode"):
        if pictures:
            encoded.vectors[name] = np.array(list(map(backbone.encode_picture_query, pictures)))
            if model.reads_thumbnails or query.target == "video":
                encoded.thumbnails = list(map(make_thumbnail, pictures))
        for name, text in (("text", query.text), ("avoid", query.avoid)):
            if text:
                encoded.vectors[name], truncated = backbone.encode_text_query(text)
                encoded.truncated |= truncated
    if query.vector is not None:
        given = np.array(query.vector)
        if len(given) != backbone.dimension or not given.any():
            raise InputError(f"The vector must have {backbone.dimension} numbers, not all zero.")
        encoded.vectors["vector"] = unit(given / np.abs(given).max())
    return encoded


def _pictures(model: Model, query: Query) -> tuple[str, list[Image.Image]]:
    if query.image is not None:
        return "image", [model.backbone.decode(query.image).pixels]
    if query.video is not None:
        return "image", clip_moments(query.video, model.backbone)
    if query.sketch is not None:
        from crosslens.corpus.sketches import read_sketch

        return "sketch", [read_sketch(query.sketch)]
    return "", []


def query_vector(
    scope: Scope, model: Model, query: Query, encoded: EncodedQuery, subject: Subject
) -> Vectors:
    """A weighted sum of the query's parts, so that a result's score is the sum of theirs."""
    target = MODALITY[query.target]

    def words(name: str) -> Vectors:
        return model.query("text", target, encoded.vectors[name][None])[0]

    main = model.query(subject.modality, target, subject.vectors, subject.thumbnails)
    main = unit(main.mean(axis=0))
    if subject.modality == "sketch":
        main = fitted_to_corpus(main, scope)
    if "text" in encoded.vectors and len(query.given) > 1:
        main = (1 - query.text_weight) * main + query.text_weight * words("text")
    if "avoid" in encoded.vectors:
        main = main - query.avoid_weight * words("avoid")
    return unit(main)
