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
from crosslens.index.catalogue import MODALITY, Catalogue, Connection, Kind, scalar, storage_errors
from crosslens.index.contents import thumbnails_of
from crosslens.index.generations import read_generations
from crosslens.index.index_descriptions import IndexDescription, index_descriptions
from crosslens.index.sketch_search import corpus_statistics
from crosslens.index.vectors import VectorFile, integers
from crosslens.index.views import View, Views, load_view
from crosslens.index.writer import Writer
from crosslens.models.arrays import Vectors
from crosslens.models.files import atomically, remove
from crosslens.models.model import Model

_PROBES_OF_A_KIND = 200
_OUR_FILES = (
    "index-*",
    "vectors-*.f16",
    "gallery-*.f16",
    f"bundle-{'[0-9a-f]' * 12}",
    ".index-*.partial",
    ".bundle-*.partial",
)


def stale_kinds(db: Connection, view: View, tolerance: int) -> list[Kind]:
    target = _recall_target(db)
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
        kinds, target = stale_kinds(db, view, tolerance), _recall_target(db)
    for kind in kinds:
        description = _new_index(catalogue, view, kind, model, target)
        with catalogue.write() as db:
            _record(db, view, kind, description)


def compact(
    catalogue: Catalogue,
    model: Callable[[], Model],
    statistics: dict[Kind, dict[str, Vectors]] | None = None,
) -> int:
    """Rewrite everything without what was deleted, and return the bytes saved. Writes wait.

    `statistics` replace the corpus's own, for a shard that is to search as the whole did.
    """
    before = _size(catalogue.folder)
    with catalogue.lock("refresh", 0, "A refresh"), replacing_files(catalogue):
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
                    given, target = (statistics or {}).get(kind), _recall_target(db)
                    _record(db, view, kind, _new_index(catalogue, view, kind, model, target, given))
        with catalogue.connection() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return max(before - _size(catalogue.folder), 0)


def backup(catalogue: Catalogue, destination: Path) -> None:
    """Copy one moment of a live collection. The copy is a collection like any other."""
    if destination.exists():
        raise InputError(f"{destination} already exists; name a new folder for the backup.")
    with replacing_files(catalogue), catalogue.read() as db, atomically(destination) as copy:
        copy.mkdir()
        # This first read fixes the moment.
        generations = read_generations(db, catalogue.folder).values()
        with closing(sqlite3.connect(copy / COLLECTION_MARKER)) as target:
            db.backup(target)
        needed = {file.path for each in generations for file in each.files if file.rows}
        for path in _files_in_use(catalogue, db):
            if path.is_dir():
                shutil.copytree(path, copy / path.name)
            elif path in needed or path.exists():  # A lost index file is rebuilt.
                shutil.copyfile(path, copy / path.name)


@contextmanager
def replacing_files(catalogue: Catalogue) -> Iterator[None]:
    """Only the holder of this lock makes or deletes files, so what it finds unused is litter."""
    with catalogue.lock("files", -1, "Maintenance"), storage_errors(catalogue.folder):
        try:
            yield
        finally:
            with catalogue.read() as db:
                used = _files_in_use(catalogue, db)
            for pattern in _OUR_FILES:
                for path in set(catalogue.folder.glob(pattern)) - used:
                    remove(path)


def _files_in_use(catalogue: Catalogue, db: Connection) -> set[Path]:
    used: set[Path] = set()
    for generation in read_generations(db, catalogue.folder).values():
        used.update(file.path for file in generation.files)
        for description in index_descriptions(db, generation.id).values():
            used.update(description.paths(catalogue.folder))
        if bundle := generation.model.bundle:
            used.add(bundle.copy_in(catalogue.folder))
    return used


def _new_index(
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


def _record(db: Connection, view: View, kind: Kind, description: IndexDescription) -> None:
    row = [view.generation.id, kind, description.model_dump_json()]
    db.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?)", row)


def _recall_target(db: Connection) -> float:
    return scalar(db, "SELECT recall_target FROM collection")


def _rewrite_vectors(catalogue: Catalogue, db: Connection) -> None:
    """Rows keep their order, so a gallery that lags behind its store still holds the first ones."""
    generations = read_generations(db, catalogue.folder).values()
    for store in {each.store for each in generations}:
        select = "SELECT content, row FROM vectors WHERE store = ? ORDER BY row"
        contents, rows = integers(db, select, store).reshape(-1, 2).T
        for old in {file for each in generations if each.store == store for file in each.files}:
            name = f"{old.path.name.partition('-')[0]}-{uuid4().hex[:8]}.f16"
            new = VectorFile(catalogue.folder / name, old.dimension, 0)
            for block in old.blocks(rows[rows < old.rows], 32_768):
                new = new.append(block)
            for update in (
                "UPDATE stores SET file = ?, rows = ? WHERE file = ?",
                "UPDATE generations SET gallery_file = ?, gallery_rows = ? WHERE gallery_file = ?",
            ):
                db.execute(update, [name, new.rows, old.path.name])
        db.executemany(
            "UPDATE vectors SET row = ? WHERE content = ? AND store = ?",
            ((row, content, store) for row, content in enumerate(contents.tolist())),
        )


def _size(folder: Path) -> int:
    total = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
