"""A generation is a model with its vectors and indexes. One is live.

The one before it is kept for rollback, and a refresh builds a third. Only the live one is
written to, so the others lag behind until `catching_up` brings them level.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from uuid import uuid4

from crosslens.corpus.errors import BusyError
from crosslens.index.catalogue import Catalogue, Connection
from crosslens.index.vectors import VectorFile
from crosslens.models.identity import ModelId
from crosslens.models.model import Model

State = Literal["live", "previous", "building"]


class ModelChangedError(BusyError):
    """Another model went live between encoding and using the vectors. Encode again."""


@dataclass(frozen=True)
class Generation:
    id: int
    model: ModelId
    store: int
    backbone: VectorFile
    gallery: VectorFile

    @property
    def files(self) -> set[VectorFile]:
        """One, if the model has no heads."""
        return {self.backbone, self.gallery}

    def is_of(self, model: Model) -> bool:
        return self.model.fingerprints == model.id.fingerprints

    def check_is_of(self, model: Model) -> None:
        if not self.is_of(model):
            raise ModelChangedError("The collection's model has just changed; try again.")


def read_generation(catalogue: Catalogue, db: Connection, state: State = "live") -> Generation:
    return read_generations(db, catalogue.folder)[state]


def read_generations(db: Connection, folder: Path) -> dict[State, Generation]:
    generations = {}
    for state, number, model, store, file, dimension, rows, gallery_file, width in db.execute(
        """SELECT state, generations.id, model, store, file, dimension, rows, gallery_file,
        gallery_dimension FROM generations JOIN stores ON stores.id = store"""
    ).fetchall():
        backbone = VectorFile(folder / file, dimension, rows)
        if state != "live" and gallery_file != file:
            [[rows]] = db.execute("SELECT gallery_rows FROM generations WHERE id = ?", [number])
        gallery = VectorFile(folder / gallery_file, width, rows)
        identity = ModelId.model_validate_json(model)
        generations[state] = Generation(number, identity, store, backbone, gallery)
    return generations


def add_generation(db: Connection, folder: Path, model: Model, state: State) -> None:
    """It replaces the one in that state, and shares the vectors of any with the same backbone."""
    suffix = uuid4().hex[:8]
    for other in read_generations(db, folder).values():
        if other.model.backbone.fingerprint == model.id.backbone.fingerprint:
            store, file = other.store, other.backbone.path.name
            break
    else:
        file = f"vectors-{suffix}.f16"
        insert = "INSERT INTO stores (file, dimension) VALUES (?, ?) RETURNING id"
        [[store]] = db.execute(insert, [file, model.backbone.dimension])
    gallery_file = f"gallery-{suffix}.f16" if model.bundle else file
    db.execute(
        """INSERT OR REPLACE INTO generations (state, model, store, gallery_file, gallery_dimension)
        VALUES (?, ?, ?, ?, ?)""",
        [state, model.id.model_dump_json(), store, gallery_file, model.dimension],
    )
    _drop_leftovers(db)


def go_live(db: Connection, state: State) -> None:
    """The live generation becomes the previous one. That in `state` must have caught up."""
    [outgoing] = db.execute("DELETE FROM generations WHERE state = 'live' RETURNING *").fetchall()
    db.execute("UPDATE generations SET state = 'live' WHERE state = ?", [state])
    number, _, model, store, gallery_file, width, _ = outgoing
    db.execute(
        """INSERT OR REPLACE INTO generations
        SELECT ?, 'previous', ?, id, ?, ?, rows FROM stores WHERE id = ?""",
        [number, model, gallery_file, width, store],
    )
    _drop_leftovers(db)


def _drop_leftovers(db: Connection) -> None:
    db.execute("DELETE FROM indexes WHERE generation NOT IN (SELECT id FROM generations)")
    unused = "DELETE FROM stores WHERE id NOT IN (SELECT store FROM generations) RETURNING id"
    db.executemany("DELETE FROM vectors WHERE store = ?", db.execute(unused).fetchall())
