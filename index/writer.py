"""Every change to items goes through one writer, inside one transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from crosslens.corpus.errors import NotFoundError
from crosslens.corpus.records import Metadata
from crosslens.index.catalogue import KINDS, Catalogue, Connection, Kind, scalar
from crosslens.index.entries import Content, Entry
from crosslens.index.fields import field_ids, flatten, merged
from crosslens.models.model import Model


@dataclass(frozen=True)
class StoredItem:
    number: int
    id: str
    source: int | None
    source_metadata: Metadata
    user_metadata: Metadata


@contextmanager
def writing(catalogue: Catalogue, model: Model | None = None) -> Iterator["Writer"]:
    """Vectors reach the disk before the transaction that refers to them commits.

    `model` is needed only to add content.
    """
    with catalogue.write() as db:
        writer = Writer(catalogue, db)
        yield writer
        if model:
            writer.store_vectors(model)


class Writer:
    def __init__(self, catalogue: Catalogue, db: Connection) -> None:
        self.db = db
        self._generation = catalogue.generation(db)
        self._fields = field_ids(db)
        self._new_contents: list[Content] = []

    def find(self, item_id: str) -> StoredItem | None:
        row = self.db.execute(
            "SELECT number, source, source_metadata, user_metadata FROM items WHERE id = ?",
            [item_id],
        ).fetchone()
        return row and StoredItem(row[0], item_id, row[1], json.loads(row[2]), json.loads(row[3]))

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
        said = (
            previous.source_metadata | entry.metadata
            if previous and keep_annotations
            else entry.metadata
        )
        row = [item_id, source, stamp, json.dumps(said), json.dumps(user_metadata)]
        number = scalar(
            self.db,
            "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
            previous and previous.number,
            *row,
        )
        metadata = merged(said, user_metadata)
        before = previous and merged(previous.source_metadata, previous.user_metadata)
        changed = repr(metadata) != repr(before)  # Not ==, by which 1 is True.
        if changed:
            self._index_metadata(number, metadata, replace=bool(previous))
        for kind in KINDS:
            contents = [content for content in entry.contents if content.kind == kind]
            if not (kind == "text" and keep_annotations):
                changed |= self._set_parts(number, kind, contents, replace=bool(previous))
        return number, changed

    def patch(self, item: StoredItem, changes: Metadata) -> None:
        edited = item.user_metadata | changes
        update = "UPDATE items SET user_metadata = ? WHERE number = ?"
        self.db.execute(update, [json.dumps(edited), item.number])
        self._index_metadata(item.number, merged(item.source_metadata, edited), replace=True)

    def bury(self, item: StoredItem) -> None:
        """Keep the item's source from bringing it back, under this name or a new one."""
        if item.source is not None:
            self.db.execute(
                """INSERT OR REPLACE INTO tombstones SELECT items.id, source, hash, stamp FROM items
                JOIN parts ON item = number JOIN contents ON contents.id = content
                WHERE number = ? ORDER BY kind LIMIT 1""",
                [item.number],
            )

    def remove(self, number: int) -> None:
        self.db.execute("DELETE FROM items WHERE number = ?", [number])
        for table in ("parts", "fields", "uploads"):
            self.db.execute(f"DELETE FROM {table} WHERE item = ?", [number])

    def sweep(self) -> None:
        """Erase the texts and thumbnails that no item shows any more."""
        unused = """SELECT content FROM loose_contents AS loose
            WHERE NOT EXISTS (SELECT 1 FROM parts WHERE content = loose.content)"""
        for table, column in (
            ("contents", "id"),
            ("thumbnails", "content"),
            ("vectors", "content"),
        ):
            self.db.execute(f"DELETE FROM {table} WHERE {column} IN ({unused})")
        self.db.execute("DELETE FROM loose_contents")

    def store_vectors(self, model: Model) -> None:
        if not self._new_contents:
            return
        generation = self._generation
        vectors = np.array([content.vector for content in self._new_contents], np.float32)
        rows = generation.backbone.append(vectors).rows
        if model.bundle:
            is_text = np.array([content.kind == "text" for content in self._new_contents])
            gallery = np.empty((len(vectors), model.dimension), np.float32)
            gallery[is_text] = model.gallery("text", vectors[is_text])
            gallery[~is_text] = model.gallery("image", vectors[~is_text])
            generation.gallery.append(gallery)
        self.db.execute("UPDATE stores SET rows = ? WHERE id = ?", [rows, generation.store])

    def _set_parts(self, number: int, kind: Kind, contents: list[Content], replace: bool) -> bool:
        wanted = [self._content_id(content) for content in contents]
        if replace:
            select = "SELECT content FROM parts WHERE item = ? AND kind = ? ORDER BY position"
            if wanted == [content for (content,) in self.db.execute(select, [number, kind])]:
                return False
            self.db.execute("DELETE FROM parts WHERE item = ? AND kind = ?", [number, kind])
        for position, content_id in enumerate(wanted):
            self.db.execute(
                "INSERT INTO parts (item, kind, position, content) VALUES (?, ?, ?, ?)",
                [number, kind, position, content_id],
            )
        return True

    def _content_id(self, content: Content) -> int:
        if found := scalar(self.db, "SELECT id FROM contents WHERE hash = ?", content.hash):
            return found
        insert = "INSERT INTO contents (hash, text, facts) VALUES (?, ?, ?) RETURNING id"
        new = scalar(self.db, insert, content.hash, content.text, json.dumps(content.facts))
        row = self._generation.backbone.rows + len(self._new_contents)
        self.db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [new, self._generation.store, row])
        if content.thumbnail:
            self.db.execute("INSERT INTO thumbnails VALUES (?, ?)", [new, content.thumbnail])
        self._new_contents.append(content)
        return new

    def _index_metadata(self, number: int, metadata: Metadata, replace: bool) -> None:
        if replace:
            self.db.execute("DELETE FROM fields WHERE item = ?", [number])
        rows = [
            (self._field_id(name), value, number, in_list)
            for name, value, in_list in flatten(metadata)
        ]
        self.db.executemany("INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?)", rows)

    def _field_id(self, name: str) -> int:
        if name not in self._fields:
            insert = "INSERT INTO field_names (name) VALUES (?) RETURNING id"
            self._fields[name] = scalar(self.db, insert, name)
        return self._fields[name]
