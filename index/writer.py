"""Every change to items goes through one writer, inside one transaction."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from crosslens.corpus.errors import NotFoundError
from crosslens.corpus.records import Metadata
from crosslens.index.catalogue import KINDS, Catalogue, Connection, Kind, scalar
from crosslens.index.contents import Content
from crosslens.index.entries import Entry
from crosslens.index.fields import field_ids, flatten, merged
from crosslens.index.generations import read_generation
from crosslens.models.arrays import Vectors
from crosslens.models.model import Model, Thumbnails

_UPDATE_ITEM = """UPDATE items SET source = ?, stamp = ?, source_metadata = ?, user_metadata = ?
    WHERE number = ?"""


class StoredItem(NamedTuple):
    number: int
    source: int | None
    source_metadata: Metadata
    user_metadata: Metadata

    @property
    def metadata(self) -> Metadata:
        return merged(self.source_metadata, self.user_metadata)


@contextmanager
def writing(catalogue: Catalogue, model: Model | None = None) -> Iterator["Writer"]:
    """Vectors reach the disk before the transaction that refers to them commits.

    `model` is needed only to add content, and is the one that encoded it.
    """
    with catalogue.write() as db:
        writer = Writer(catalogue, db)
        if model:
            writer.generation.check_is_of(model)
        yield writer
        if model:
            writer.store_vectors(model)


def gallery_rows(
    model: Model, vectors: Vectors, is_text: Sequence[bool], thumbnails: Thumbnails
) -> Vectors:
    """What the index holds for a mix of texts and pictures."""
    texts, rows = np.array(is_text, bool), np.empty((len(vectors), model.dimension), np.float32)
    of_pictures = [each for each, text in zip(thumbnails, texts, strict=True) if not text]
    rows[texts] = model.gallery("text", vectors[texts])
    rows[~texts] = model.gallery("image", vectors[~texts], of_pictures)
    return rows


class Writer:
    def __init__(self, catalogue: Catalogue, db: Connection) -> None:
        self.db = db
        self.generation = read_generation(catalogue, db)
        self._fields = field_ids(db)
        self._new_contents: list[Content] = []

    def find(self, item_id: str) -> StoredItem | None:
        row = self.db.execute(
            "SELECT number, source, source_metadata, user_metadata FROM items WHERE id = ?",
            [item_id],
        ).fetchone()
        return row and StoredItem(row[0], row[1], json.loads(row[2]), json.loads(row[3]))

    def existing(self, item_id: str) -> StoredItem:
        if not (item := self.find(item_id)):
            raise NotFoundError(f"There is no item {item_id!r}.")
        return item

    def store(
        self,
        item_id: str,
        entry: Entry,
        previous: StoredItem | None,
        *,
        user_metadata: Metadata,
        source: int | None = None,
        stamp: bytes | None = None,
    ) -> tuple[int, bool]:
        """Add an item, or rewrite `previous`. Returns its number, and whether anything differs."""
        keep_annotations = previous and entry.record.annotations_unknown
        said = entry.metadata
        if previous and keep_annotations:
            said = previous.source_metadata | said
        row = [item_id, source, stamp, json.dumps(said), json.dumps(user_metadata)]
        if previous:
            number, before = previous.number, previous.metadata
            self.db.execute(_UPDATE_ITEM, [*row[1:], number])
        else:
            number, before = self._insert("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?)", row), {}
        changed = self._index_metadata(number, before, merged(said, user_metadata))
        held: dict[Kind, list[int]] = {}
        select = "SELECT kind, content FROM parts WHERE item = ? ORDER BY kind, position"
        for kind, content_id in self.db.execute(select, [number]) if previous else ():
            held.setdefault(kind, []).append(content_id)
        for kind in KINDS:
            contents = [content for content in entry.contents if content.kind == kind]
            if (contents or kind in held) and not (kind == "text" and keep_annotations):
                changed |= self._set_parts(number, kind, contents, held.get(kind, []))
        return number, changed

    def patch(self, item: StoredItem, changes: Metadata) -> None:
        edited = item.user_metadata | changes
        update = "UPDATE items SET user_metadata = ? WHERE number = ?"
        self.db.execute(update, [json.dumps(edited), item.number])
        self._index_metadata(item.number, item.metadata, merged(item.source_metadata, edited))

    def bury(self, *numbers: int) -> None:
        """Keep the items' sources from bringing them back, under these names or new ones."""
        self.db.execute(
            """INSERT OR REPLACE INTO tombstones SELECT id, source, (
                SELECT hash FROM parts JOIN contents ON contents.id = content
                WHERE item = number ORDER BY kind = 'text', position
            ), stamp FROM items
            WHERE source IS NOT NULL AND number IN (SELECT value FROM json_each(?))""",
            [json.dumps(numbers)],
        )

    def remove(self, *numbers: int) -> None:
        listed, among = [json.dumps(numbers)], "IN (SELECT value FROM json_each(?))"
        self.db.execute(f"DELETE FROM items WHERE number {among}", listed)
        for table in ("parts", "fields", "uploads"):
            self.db.execute(f"DELETE FROM {table} WHERE item {among}", listed)

    def sweep(self) -> None:
        """Erase the texts and thumbnails that no item shows any more."""
        if not scalar(self.db, "SELECT 1 FROM loose_contents"):
            return
        still_shown = "EXISTS (SELECT 1 FROM parts WHERE content = loose_contents.content)"
        self.db.execute(f"DELETE FROM loose_contents WHERE {still_shown}")
        self.db.execute("DELETE FROM contents WHERE id IN loose_contents")
        for table in ("thumbnails", "fingerprints", "vectors"):
            self.db.execute(f"DELETE FROM {table} WHERE content IN loose_contents")
        self.db.execute("DELETE FROM loose_contents")

    def store_vectors(self, model: Model) -> None:
        if not self._new_contents:
            return
        generation = self.generation
        vectors = np.array([content.vector for content in self._new_contents], np.float32)
        rows = generation.backbone.append(vectors).rows
        if model.bundle:
            is_text = [content.kind == "text" for content in self._new_contents]
            thumbnails = [content.thumbnail for content in self._new_contents]
            generation.gallery.append(gallery_rows(model, vectors, is_text, thumbnails))
        self.db.execute("UPDATE stores SET rows = ? WHERE id = ?", [rows, generation.store])

    def _set_parts(self, number: int, kind: Kind, contents: list[Content], held: list[int]) -> bool:
        wanted = [self.content_id_of(content) for content in contents]
        if wanted == held:
            return False
        if held:
            self.db.execute("DELETE FROM parts WHERE item = ? AND kind = ?", [number, kind])
        for position, (content, content_id) in enumerate(zip(contents, wanted, strict=True)):
            self.db.execute(
                "INSERT INTO parts (item, kind, position, time, content) VALUES (?, ?, ?, ?, ?)",
                [number, kind, position, content.time, content_id],
            )
        return True

    def content_id_of(self, content: Content) -> int:
        """Stores the content, if it is new."""
        store = self.generation.store
        select = """SELECT id, row FROM contents LEFT JOIN vectors ON content = id AND store = ?
            WHERE hash = ?"""
        number, row = self.db.execute(select, [store, content.hash]).fetchone() or (None, None)
        if number is None:
            insert = "INSERT INTO contents (hash, text, facts) VALUES (?, ?, ?)"
            number = self._insert(insert, [content.hash, content.text, json.dumps(content.facts)])
            looks = {"thumbnails": content.thumbnail, "fingerprints": content.fingerprint}
            for table, data in looks.items():
                if data:
                    self.db.execute(f"INSERT INTO {table} VALUES (?, ?)", [number, data])
        if row is None:
            row = self.generation.backbone.rows + len(self._new_contents)
            self.db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [number, store, row])
            self._new_contents.append(content)
        return number

    def _index_metadata(self, number: int, before: Metadata, after: Metadata) -> bool:
        """Rewrite the rows of those fields that differ, and say whether the metadata does."""
        rows = flatten(after)
        if before:
            stale = {name for name, _, _ in set(flatten(before)) ^ set(rows)}
            self.db.executemany(
                "DELETE FROM fields WHERE item = ? AND field = ?",
                [(number, self._fields[name]) for name in stale if name in self._fields],
            )
            rows = [row for row in rows if row[0] in stale]
        self.db.executemany(
            "INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?)",
            [(self._field_id(name), value, number, in_list) for name, value, in_list in rows],
        )
        return repr(before) != repr(after)  # Not ==, by which 1 is True.

    def _field_id(self, name: str) -> int:
        if name not in self._fields:
            self._fields[name] = self._insert("INSERT INTO field_names (name) VALUES (?)", [name])
        return self._fields[name]

    def _insert(self, sql: str, row: list[Any]) -> int:
        """The new row's id. RETURNING would make the statement twice as slow."""
        return self.db.execute(sql, row).lastrowid or 0
