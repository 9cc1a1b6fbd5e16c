"""Keep shelves in step with the catalogue, whichever process writes to it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from crosslens.index.catalogue import KINDS, Catalogue, Connection, Kind, scalar
from crosslens.index.generations import Generation, read_generation
from crosslens.index.index_descriptions import IndexDescription, index_descriptions
from crosslens.index.index_files import DamagedIndexError, read_index
from crosslens.index.shelves import Shelf
from crosslens.index.vectors import integers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    name: str
    """Stands for the collection and its model."""
    version: int
    generation: Generation
    shelves: dict[Kind, Shelf]


class Views:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._latest: View | None = None
        self._advancing = threading.Lock()

    @property
    def damaged(self) -> bool:
        """Whether the latest view had to do without one of its index files."""
        shelves = self._latest.shelves.values() if self._latest else ()
        return any(shelf.description and not shelf.index for shelf in shelves)

    @contextmanager
    def read(self) -> Iterator[tuple[Connection, View]]:
        """A snapshot of the catalogue, and the view of exactly that moment."""
        with self._catalogue.connection() as db:
            # Snapshots begin under the lock, so the latest view is never newer than one of them.
            with self._advancing:
                view = self._latest = self._begin(db)
            yield db, view

    def _begin(self, db: Connection) -> View:
        """A writer may delete the files of a snapshot just taken; a newer one names their heirs."""
        stuck_at = None
        while True:
            db.execute("BEGIN")
            version = scalar(db, "SELECT version FROM collection")
            if self._latest and self._latest.version == version:
                return self._latest
            try:
                return load_view(self._catalogue, db, self._latest, version == stuck_at)
            except FileNotFoundError:
                if version == stuck_at:
                    raise
                stuck_at = version
                db.rollback()


def load_view(
    catalogue: Catalogue, db: Connection, previous: View | None, allow_missing: bool = True
) -> View:
    return view_of(
        catalogue, db, read_generation(catalogue, db), last_part(db), previous, allow_missing
    )


def view_of(
    catalogue: Catalogue,
    db: Connection,
    generation: Generation,
    up_to_part: int,
    previous: View | None = None,
    allow_missing: bool = True,
) -> View:
    """A generation that is not live may lack the vectors of parts beyond `up_to_part`."""
    generation.backbone.mapped, generation.gallery.mapped  # noqa: B018 (open them while they exist)
    descriptions = index_descriptions(db, generation.id)
    shelves = {}
    for kind in KINDS:
        shelf, description = previous and previous.shelves[kind], descriptions.get(kind)
        current = shelf and (shelf.description, shelf.vectors.path)
        if not shelf or current != (description, generation.gallery.path):
            shelf = _from_file(catalogue, generation, description, allow_missing)
        shelves[kind] = _caught_up(shelf, db, generation, kind, up_to_part)
    return View(
        f"{catalogue.uuid} {generation.id}",
        scalar(db, "SELECT version FROM collection"),
        generation,
        shelves,
    )


def last_part(db: Connection) -> int:
    return _last_issued(db, "parts")


def _from_file(
    catalogue: Catalogue,
    generation: Generation,
    description: IndexDescription | None,
    allow_missing: bool,
) -> Shelf:
    nothing = np.empty(0, np.int64)
    bare = Shelf(
        generation.gallery, nothing, nothing, nothing, np.empty(0, bool), 0, 0, description
    )
    if not description:
        return bare
    try:
        index = read_index(catalogue.folder, description)
    except (DamagedIndexError, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and not allow_missing:
            raise
        log.warning("%s.faiss is damaged or missing; rebuilding it.", description.file)
        return bare
    parts, rows, items = (index.arrays[name] for name in ("parts", "rows", "items"))
    alive = np.ones(len(parts), bool)
    seen = (description.last_part, description.last_removal)
    return Shelf(generation.gallery, parts, rows, items, alive, *seen, description, index)


def _caught_up(
    shelf: Shelf, db: Connection, generation: Generation, kind: Kind, up_to_part: int
) -> Shelf:
    last_removal = _last_issued(db, "removed_parts")
    alive = shelf.alive
    if len(alive) and last_removal > shelf.last_removal:
        select = "SELECT part FROM removed_parts WHERE sequence > ?"
        alive = alive.copy()
        alive[shelf.find(integers(db, select, shelf.last_removal))[0]] = False
    added = integers(
        db,
        """SELECT id, row, item FROM parts JOIN vectors USING (content)
        WHERE id > ? AND id <= ? AND kind = ? AND store = ? ORDER BY id""",
        shelf.last_part,
        up_to_part,
        kind,
        generation.store,
    ).reshape(-1, 3)
    shelf = replace(
        shelf,
        vectors=generation.gallery,
        alive=alive,
        last_part=up_to_part,
        last_removal=last_removal,
    )
    if not len(added):
        return shelf
    return replace(
        shelf,
        parts=np.concatenate([shelf.parts, added[:, 0]]),
        rows=np.concatenate([shelf.rows, added[:, 1]]),
        items=np.concatenate([shelf.items, added[:, 2]]),
        alive=np.concatenate([alive, np.ones(len(added), bool)]),
    )


def _last_issued(db: Connection, table: str) -> int:
    return scalar(db, "SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0
