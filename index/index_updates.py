"""Keep a collection's FAISS files level with its catalogue."""

from collections.abc import Callable
from functools import partial

import numpy as np

from crosslens.index.building import is_stale, update_index
from crosslens.index.catalogue import MODALITY, Catalogue, Connection, Kind, scalar
from crosslens.index.contents import thumbnails_of
from crosslens.index.index_descriptions import IndexDescription
from crosslens.index.maintenance import replacing_files
from crosslens.index.sketch_search import corpus_statistics
from crosslens.index.views import View, Views
from crosslens.models.arrays import Vectors
from crosslens.models.model import Model

_PROBES_OF_A_KIND = 200


def stale_kinds(db: Connection, view: View, tolerance: int) -> list[Kind]:
    target = recall_target(db)
    return [kind for kind, shelf in view.shelves.items() if is_stale(shelf, target, tolerance)]


def update_indexes(
    catalogue: Catalogue, views: Views, model: Callable[[], Model], tolerance: int
) -> None:
    """Bring stale indexes up to date. Queries and writes go on meanwhile."""
    with replacing_files(catalogue):
        with views.read() as (_, view):
            pass
        update_indexes_of(catalogue, view, model, tolerance)


def update_indexes_of(
    catalogue: Catalogue, view: View, model: Callable[[], Model], tolerance: int
) -> None:
    """Call it while `replacing_files`."""
    with catalogue.read() as db:
        kinds, target = stale_kinds(db, view, tolerance), recall_target(db)
    for kind in kinds:
        description = new_index(catalogue, view, kind, model, target)
        with catalogue.write() as db:
            record_index(db, view, kind, description)


def new_index(
    catalogue: Catalogue,
    view: View,
    kind: Kind,
    model: Callable[[], Model],
    target: float,
    statistics: dict[str, Vectors] | None = None,
) -> IndexDescription:
    probes = partial(_probes, catalogue, view, kind, model)
    shelf = view.shelves[kind]
    if statistics is None:
        statistics = corpus_statistics(view.generation.backbone, shelf) if kind != "text" else {}
    return update_index(catalogue.folder, kind, shelf, probes, target, statistics)


def record_index(db: Connection, view: View, kind: Kind, description: IndexDescription) -> None:
    row = [view.generation.id, kind, description.model_dump_json()]
    db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?)", row)


def recall_target(db: Connection) -> float:
    return scalar(db, "SELECT recall_target FROM collection")


def _probes(
    catalogue: Catalogue, view: View, kind: Kind, load_model: Callable[[], Model]
) -> dict[str, Vectors]:
    """Queries of every kind: generic ones, and the collection's own pictures and captions."""
    model, target, random = load_model(), MODALITY[kind], np.random.default_rng(0)
    view.generation.check_is_of(model)
    probes = {"text": model.query("text", target, model.generic.texts)}
    if target == "image":
        probes["sketch"] = model.query("sketch", target, model.generic.scribbles)
    for own, shelf in view.shelves.items():
        if shelf.everything.count >= 20:
            chosen = random.permutation(shelf.everything.positions)[:_PROBES_OF_A_KIND]
            vectors = view.generation.backbone.read(shelf.rows[chosen])
            with catalogue.read() as db:
                thumbnails = thumbnails_of(db, shelf.parts[chosen].tolist())
            name = "caption" if own == "text" else own
            probes[name] = model.query(MODALITY[own], target, vectors, thumbnails)
    return probes
