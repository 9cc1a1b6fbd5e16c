"""The data on which a refresh compares two models, as each of their backbones sees it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.generic_set import generic_records
from crosslens.corpus.labelled import class_of
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue, Connection
from crosslens.index.catching_up import CatchUp
from crosslens.index.contents import Content
from crosslens.index.datasets import Data, Row, examples_of
from crosslens.index.entries import Progress
from crosslens.index.evaluation import encode_for
from crosslens.index.fields import merged
from crosslens.index.generations import Generation, State, read_generation
from crosslens.index.vectors import integers
from crosslens.models.examples import Dataset, short_hash
from crosslens.models.model import Model

FEWEST_PICTURES = 30
_HELD_OUT_PICTURES = 1000
_CAPTIONS_A_PICTURE = 5
_DISTRACTORS = 500
_STATES: tuple[State, State] = ("live", "building")

Pair = Sequence[Dataset]
"""The same rows, with the old backbone's vectors and with the new one's."""


@dataclass(frozen=True)
class Trial:
    data: Pair
    bystanders: Sequence[str]
    """Pictures that are searched, with their captions, but give no queries."""

    @property
    def size(self) -> int:
        return len(self.data[0].get("image", ())) - len(self.bystanders)


@dataclass(frozen=True)
class Rivals:
    catalogue: Catalogue
    catch_up: CatchUp
    old: Model
    new: Model
    progress: Progress

    def from_data(self, check: Data) -> Trial:
        return self._untrained(encode_for(check, (self.old, self.new), self.progress))

    def from_collection(self) -> Trial | None:
        if self.new.bundle and self.new.bundle.trained_pictures is None:
            return None
        with self.catalogue.read() as db:
            captioned = db.execute(
                """SELECT item, hash FROM parts JOIN contents ON contents.id = content
                WHERE kind = 'image' AND item IN (SELECT item FROM parts WHERE kind = 'text')"""
            ).fetchall()
            trained = self._was_trained_on(np.array([short_hash(key) for _, key in captioned]))
            items = np.array([item for item, _ in captioned], int)
            chosen = _sample(items[~trained], _HELD_OUT_PICTURES)
            if len(chosen) < FEWEST_PICTURES:
                return None
            parts = integers(
                db,
                """SELECT id FROM parts WHERE item IN (SELECT value FROM json_each(?))
                AND position < ?""",
                json.dumps(chosen + _sample(items[trained], _DISTRACTORS)),
                _CAPTIONS_A_PICTURE,
            )
        return self._untrained(self._stored(parts.tolist()))

    def generic(self) -> Trial:
        """Among some of the collection's own items, which a narrow model would prefer."""
        records = list(generic_records())
        sketches = [each for each in records if each.is_sketch]
        data = Data([each for each in records if not each.is_sketch], sketches)
        with self.catalogue.read() as db:
            select = "SELECT id FROM parts WHERE kind = ?"
            parts = [
                _sample(integers(db, select, kind), _DISTRACTORS) for kind in ("image", "text")
            ]
        pair = encode_for(data, (self.old, self.new), self.progress)
        for generic, own in zip(pair, self._stored([*parts[0], *parts[1]]), strict=True):
            for modality, examples in generic.items():
                # The views of one picture are not independent, so they form one group.
                generic[modality] = replace(examples, pictures=examples.classes)
            for modality, examples in own.items():
                blank = np.full(len(examples), "")
                unlabelled = replace(examples, classes=blank, pictures=blank)
                generic[modality] = generic[modality].joined(unlabelled)
        return Trial(pair, [""])

    def _untrained(self, pair: Pair) -> Trial:
        """Training's own pictures stay in the gallery, where they may crowd out the others."""
        if not (pictures := pair[0].get("image")):
            return Trial(pair, [])
        return Trial(pair, pictures.pictures[self._was_trained_on(pictures.hashes)].tolist())

    def _was_trained_on(self, hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """By either model: what the old one learnt by heart would tilt the scale too."""
        trained = np.zeros(len(hashes), bool)
        for bundle in (self.old.bundle, self.new.bundle):
            if bundle and bundle.trained_pictures is not None:
                trained |= np.isin(hashes, bundle.trained_pictures)
        return trained

    def _stored(self, parts: list[int]) -> Pair:
        self.catch_up.encode_ahead(parts)
        with self.catalogue.read() as db:
            generations = [read_generation(self.catalogue, db, state) for state in _STATES]
            return _read(db, parts, generations)


def _read(db: Connection, parts: list[int], generations: list[Generation]) -> Pair:
    found = db.execute(
        """SELECT items.id, source_metadata, user_metadata, kind, hash, text, jpeg, old.row, new.row
        FROM parts JOIN items ON number = item JOIN contents ON contents.id = parts.content
        LEFT JOIN thumbnails USING (content)
        JOIN vectors AS old ON old.content = parts.content AND old.store = ?
        JOIN vectors AS new ON new.content = parts.content AND new.store = ?
        WHERE parts.id IN (SELECT value FROM json_each(?)) ORDER BY parts.id""",
        [*(each.store for each in generations), json.dumps(parts)],
    )
    sides: list[list[Row]] = [[], []]
    for item_id, from_source, from_user, kind, key, text, thumbnail, *rows in found:
        metadata = merged(json.loads(from_source), json.loads(from_user))
        label = class_of(Record(item_id, metadata=metadata))
        for side, generation, row in zip(sides, generations, rows, strict=True):
            vector = generation.backbone.mapped[row].astype(np.float32)
            content = Content(kind, key, thumbnail=thumbnail, vector=vector)
            side.append(Row(kind, text or item_id, content, label, item_id))
    return list(map(examples_of, sides))


def _sample(numbers: NDArray[np.int64], count: int) -> list[int]:
    return np.random.default_rng(0).permutation(numbers)[:count].tolist()
