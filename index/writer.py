"""Every change to items goes through one writer, inside one transaction."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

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
            if (contents or previous) and not (kind == "text" and keep_annotations):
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
                WHERE number = ? ORDER BY kind = 'text', position LIMIT 1""",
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
            ("fingerprints", "content"),
            ("vectors", "content"),
        ):
            self.db.execute(f"DELETE FROM {table} WHERE {column} IN ({unused})")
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

    def _set_parts(self, number: int, kind: Kind, contents: list[Content], replace: bool) -> bool:
        wanted = [self.content_id_of(content) for content in contents]
        if replace:
            select = "SELECT content FROM parts WHERE item = ? AND kind = ? ORDER BY position"
            if wanted == [content for (content,) in self.db.execute(select, [number, kind])]:
                return False
            self.db.execute("DELETE FROM parts WHERE item = ? AND kind = ?", [number, kind])
        for position, (content, content_id) in enumerate(zip(contents, wanted, strict=True)):
            self.db.execute(
                "INSERT INTO parts (item, kind, position, time, content) VALUES (?, ?, ?, ?, ?)",
                [number, kind, position, content.time, content_id],
            )
        return True

    def content_id_of(self, content: Content) -> int:
        store = self.generation.store
        select = """SELECT id, row FROM contents LEFT JOIN vectors ON content = id AND store = ?
            WHERE hash = ?"""
        number, row = self.db.execute(select, [store, content.hash]).fetchone() or (None, None)
        if number is None:
            insert = "INSERT INTO contents (hash, text, facts) VALUES (?, ?, ?) RETURNING id"
            number = scalar(self.db, insert, content.hash, content.text, json.dumps(content.facts))
            looks = {"thumbnails": content.thumbnail, "fingerprints": content.fingerprint}
            for table, data in looks.items():
                if data:
                    self.db.execute(f"INSERT INTO {table} VALUES (?, ?)", [number, data])
        if row is None:
            row = self.generation.backbone.rows + len(self._new_contents)
            self.db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [number, store, row])
            self._new_contents.append(content)
        return number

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
