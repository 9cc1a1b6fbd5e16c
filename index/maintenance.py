"""Work on a collection's files as a whole: updating indexes, reclaiming space, backing up."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np

from crosslens.corpus.errors import InputError
from crosslens.corpus.walk import COLLECTION_MARKER
from crosslens.index.building import is_stale, update_index
from crosslens.index.catalogue import Catalogue, Connection, Kind, integers, scalar, storage_errors
from crosslens.index.index_files import IndexDescription, index_descriptions
from crosslens.index.sketch_search import corpus_statistics
from crosslens.index.vectors import VectorFile
from crosslens.index.views import View, Views, load_view
from crosslens.index.writer import Writer
from crosslens.models.arrays import Vectors
from crosslens.models.files import atomically, remove
from crosslens.models.model import Model

_PROBES_OF_A_KIND = 200


def stale_kinds(db: Connection, view: View, tolerance: int) -> list[Kind]:
    target = _recall_target(db)
    return [kind for kind, shelf in view.shelves.items() if is_stale(shelf, target, tolerance)]


def update_indexes(
    catalogue: Catalogue, views: Views, model: Callable[[], Model], tolerance: int
) -> None:
    """Bring stale indexes up to date. Queries and writes go on meanwhile."""
    with _replacing_files(catalogue):
        with views.read() as (db, view):
            kinds, target = stale_kinds(db, view, tolerance), _recall_target(db)
        for kind in kinds:
            description = _new_index(catalogue, view, kind, model, target)
            with catalogue.write() as db:
                _record(db, view, kind, description)


def compact(catalogue: Catalogue, model: Callable[[], Model]) -> int:
    """Rewrite everything without what was deleted, and return the bytes saved. Writes wait."""
    before = _size(catalogue.folder)
    with _replacing_files(catalogue):
        with catalogue.write() as db:
            Writer(catalogue, db).sweep()
            _rewrite_vectors(catalogue, db)
            db.execute("DELETE FROM indexes")
            db.execute("DELETE FROM removed_parts")
            db.execute(
                """DELETE FROM field_names
                WHERE NOT EXISTS (SELECT 1 FROM fields WHERE field = field_names.id)"""
            )
            view = load_view(catalogue, db, None)
            for kind, shelf in view.shelves.items():
                if len(shelf.parts):
                    _record(
                        db, view, kind, _new_index(catalogue, view, kind, model, _recall_target(db))
                    )
        with catalogue.connection() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return max(before - _size(catalogue.folder), 0)


def backup(catalogue: Catalogue, destination: Path) -> None:
    """Copy one moment of a live collection. The copy is a collection like any other."""
    if destination.exists():
        raise InputError(f"{destination} already exists; name a new folder for the backup.")
    with _replacing_files(catalogue), catalogue.read() as db, atomically(destination) as copy:
        copy.mkdir()
        paths = _files_in_use(catalogue, db)  # This first read fixes the moment.
        with closing(sqlite3.connect(copy / COLLECTION_MARKER)) as target:
            db.backup(target)
        for path in paths:
            # An empty collection has no vector file, and a lost index file is rebuilt.
            if path.exists() or (path.suffix == ".f16" and catalogue.generation(db).backbone.rows):
                shutil.copyfile(path, copy / path.name)
        for bundle in catalogue.folder.glob("bundle-*"):
            shutil.copytree(bundle, copy / bundle.name)


@contextmanager
def _replacing_files(catalogue: Catalogue) -> Iterator[None]:
    """Only the holder of this lock makes or deletes files, so what it finds unused is litter."""
    with catalogue.lock("files", -1, "Maintenance"), storage_errors(catalogue.folder):
        try:
            yield
        finally:
            with catalogue.read() as db:
                used = _files_in_use(catalogue, db)
            for pattern in ("index-*", "vectors-*.f16", "gallery-*.f16", ".index-*.partial"):
                for path in set(catalogue.folder.glob(pattern)) - used:
                    remove(path)


def _files_in_use(catalogue: Catalogue, db: Connection) -> set[Path]:
    generation = catalogue.generation(db)
    indexes = index_descriptions(db, generation).values()
    index_paths = {path for each in indexes for path in each.paths(catalogue.folder)}
    return {generation.backbone.path, generation.gallery.path} | index_paths


def _new_index(
    catalogue: Catalogue, view: View, kind: Kind, model: Callable[[], Model], target: float
) -> IndexDescription:
    probes = partial(_probes, view, kind, model)
    shelf = view.shelves[kind]
    statistics = corpus_statistics(view.generation.backbone, shelf) if kind == "image" else {}
    return update_index(catalogue.folder, kind, shelf, probes, target, statistics)


def _probes(view: View, target: Kind, load_model: Callable[[], Model]) -> dict[str, Vectors]:
    """Queries of every kind: generic ones, and the collection's own pictures and captions."""
    model, random = load_model(), np.random.default_rng(0)
    probes = {"text": model.query("text", target, model.generic.texts)}
    if target == "image":
        probes["sketch"] = model.query("sketch", target, model.generic.scribbles)
    for kind, shelf in view.shelves.items():
        name = "caption" if kind == "text" else kind
        if shelf.everything.count >= 20:
            rows = random.permutation(shelf.rows[shelf.alive])[:_PROBES_OF_A_KIND]
            probes[name] = model.query(kind, target, view.generation.backbone.read(rows))
    return probes


def _record(db: Connection, view: View, kind: Kind, description: IndexDescription) -> None:
    row = [view.generation.id, kind, description.model_dump_json()]
    db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?)", row)


def _recall_target(db: Connection) -> float:
    return scalar(db, "SELECT recall_target FROM collection")


def _rewrite_vectors(catalogue: Catalogue, db: Connection) -> None:
    generation = catalogue.generation(db)
    select = "SELECT content, row FROM vectors WHERE store = ? ORDER BY content"
    kept = integers(db, select, generation.store).reshape(-1, 2)
    suffix = uuid4().hex[:8]
    for old in {generation.backbone, generation.gallery}:
        name = f"{old.path.name.partition('-')[0]}-{suffix}.f16"
        new = VectorFile(catalogue.folder / name, old.dimension, 0)
        for block in old.blocks(kept[:, 1], 32_768):
            new = new.append(block)
        db.execute("UPDATE stores SET file = ? WHERE file = ?", [name, old.path.name])
        update = "UPDATE generations SET gallery_file = ? WHERE gallery_file = ?"
        db.execute(update, [name, old.path.name])
    db.executemany(
        "UPDATE vectors SET row = ? WHERE content = ? AND store = ?",
        ((row, int(content), generation.store) for row, content in enumerate(kept[:, 0])),
    )
    db.execute("UPDATE stores SET rows = ? WHERE id = ?", [len(kept), generation.store])


def _size(folder: Path) -> int:
    total = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
