"""Give a generation that is not live what was written without it, and then put it live."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from crosslens.corpus.errors import NotFoundError
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue, Connection, Kind, scalar
from crosslens.index.entries import Entry, Preparer, Progress, no_progress
from crosslens.index.generations import State, go_live, read_generation
from crosslens.index.originals import Original, Originals
from crosslens.index.views import last_part
from crosslens.index.writer import gallery_rows
from crosslens.models.arrays import Vectors
from crosslens.models.model import Model

FROM_THUMBNAIL = "its file is missing or has changed, so its thumbnail must stand in"
LEFT_OUT = "it came as a vector alone, so no search will find it"

_PARTS_A_COMMIT = 96
_PARTS_WHILE_WRITERS_WAIT = 16
_ROWS_A_COMMIT = 16_384
_WORDLESS = "SELECT id FROM contents WHERE text = ''"
_LACKING = """FROM parts WHERE id > ?1 AND id <= ?2
    AND NOT EXISTS (SELECT 1 FROM vectors WHERE content = parts.content AND store = ?3)"""


@dataclass(frozen=True)
class _Wanted:
    record: Record
    contents: dict[bytes, int]
    """Ids by hash: one, or those of a video's frames."""


class CatchUp:
    """Commits as it goes, so that an interrupted one resumes. Hold the "refresh" lock."""

    def __init__(
        self, catalogue: Catalogue, state: State, model: Callable[[], Model], may_degrade: bool
    ) -> None:
        """If it `may_degrade`, a thumbnail stands in, for good, for a file that is missing."""
        self._catalogue, self._state, self._model = catalogue, state, model
        self._held: Connection | None = None
        self._may_degrade = may_degrade
        self.reached_part = 0
        """Parts up to this one have their vectors, or cannot have them."""
        self.degraded: dict[str, str] = {}
        """Item id to what became of it."""
        with catalogue.read() as db:
            self._store = read_generation(catalogue, db, state).store
            self._shares_store = self._store == read_generation(catalogue, db).store

    def foresee(self) -> dict[str, str]:
        """What `degraded` will hold, as far as can be told without reading a file."""
        if not self._shares_store:
            with self._catalogue.read() as db:
                originals = Originals(self._catalogue, db)
                select = f"SELECT DISTINCT content {_LACKING} AND kind != 'text' AND position = 0"
                for (content,) in db.execute(select, bounds := [0, last_part(db), self._store]):
                    if not _original(db, originals, content):
                        self._note_degraded(db, content)
                select = f"SELECT content {_LACKING} AND content IN ({_WORDLESS})"
                for (content,) in db.execute(select, bounds):
                    self._note_degraded(db, content)
        return self.degraded

    def encode(self, progress: Progress = no_progress) -> int:
        """Encode what was there when this call began, and return how many parts that was."""
        with self._reading() as db:
            goal = last_part(db)
            bounds = (self.reached_part, goal, self._store)
            total = 0 if self._shares_store else scalar(db, f"SELECT count(*) {_LACKING}", *bounds)
        done = 0
        while total and (parts := self._next_parts(goal)):
            progress(done, total)
            self._encode({content: kind for _, kind, content in parts})
            self.reached_part, done = parts[-1][0], done + len(parts)
        if total:
            progress(total, total)
        self.reached_part = goal
        return total

    def encode_ahead(self, parts: list[int]) -> None:
        """Encode these first, so that a model can be judged before hours are spent on it."""
        select = f"SELECT content, kind {_LACKING} AND id IN (SELECT value FROM json_each(?4))"
        for start in range(0, 0 if self._shares_store else len(parts), _PARTS_A_COMMIT):
            some = json.dumps(parts[start : start + _PARTS_A_COMMIT])
            with self._reading() as db:
                kinds = dict(db.execute(select, [0, last_part(db), self._store, some]))
            self._encode(kinds)

    def extend_gallery(self) -> None:
        with self._reading() as db:
            generation = read_generation(self._catalogue, db, self._state)
            gallery, rows = generation.gallery, generation.backbone.rows
            select = """SELECT row, content, text IS NOT NULL FROM vectors
                JOIN contents ON id = content WHERE store = ? AND row >= ?"""
            lacking = db.execute(select, [self._store, gallery.rows]) if gallery.rows < rows else ()
            contents = {row: (content, is_text) for row, content, is_text in lacking}
        while gallery.rows < rows:
            block = np.arange(gallery.rows, min(gallery.rows + _ROWS_A_COMMIT, rows))
            ids, is_text = zip(*(contents.get(row, (0, 1)) for row in block.tolist()), strict=True)
            model = self._model()
            with self._reading() as db:
                thumbnails = [_thumbnail(db, id) if model.reads_thumbnails else None for id in ids]
            vectors = generation.backbone.read(block)
            gallery = gallery.append(gallery_rows(model, vectors, is_text, thumbnails))
            with self._writing() as db:
                update = "UPDATE generations SET gallery_rows = ? WHERE id = ?"
                db.execute(update, [gallery.rows, generation.id])

    def switch(self, progress: Progress = no_progress) -> None:
        """Writers wait only for the last few parts, and readers never."""
        self._may_degrade = True
        while self.encode(progress) > _PARTS_WHILE_WRITERS_WAIT:
            pass
        self.extend_gallery()
        with self._catalogue.write() as self._held:
            self.encode()
            self.extend_gallery()
            go_live(self._held, self._state)

    def _reading(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._held) if self._held else self._catalogue.read()

    def _writing(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._held) if self._held else self._catalogue.write()

    def _next_parts(self, goal: int) -> list[tuple[int, Kind, int]]:
        select = f"SELECT id, kind, content {_LACKING} ORDER BY id LIMIT {_PARTS_A_COMMIT}"
        with self._reading() as db:
            return db.execute(select, [self.reached_part, goal, self._store]).fetchall()

    def _encode(self, kinds: dict[int, Kind]) -> None:
        with self._reading() as db:
            wanted = list(_wanted(db, Originals(self._catalogue, db), kinds))
        vectors: dict[int, Vectors | None] = {}
        for each, entry in zip(
            wanted, self._prepared([each.record for each in wanted]), strict=True
        ):
            if each.record.video:
                made = [(each.contents.get(frame.hash), frame.vector) for frame in entry.contents]
                vectors |= {content: vector for content, vector in made if content}
            elif entry.contents:
                vectors |= dict.fromkeys(each.contents.values(), entry.contents[0].vector)
        with self._reading() as db:
            failed = {content: _thumbnail(db, content) for content in kinds.keys() - vectors.keys()}
            for content in failed:
                self._note_degraded(db, content)
        stand_ins = [
            Record(str(id), read=partial(bytes, jpeg)) for id, jpeg in failed.items() if jpeg
        ]
        for entry in self._prepared(stand_ins if self._may_degrade else []):
            vectors |= {int(entry.record.id): content.vector for content in entry.contents}
        self._store_vectors(vectors)

    def _prepared(self, records: list[Record]) -> Iterator[Entry]:
        for entries in Preparer(self._model().backbone, lambda kind, key: None).stream(records):
            yield from entries

    def _store_vectors(self, vectors: dict[int, Vectors | None]) -> None:
        with self._writing() as db:
            still_lacking = """SELECT 1 FROM contents WHERE id = ?
                AND NOT EXISTS (SELECT 1 FROM vectors WHERE content = id AND store = ?)"""
            if not (ids := [id for id in vectors if scalar(db, still_lacking, id, self._store)]):
                return
            file = read_generation(self._catalogue, db, self._state).backbone
            rows = [(content, self._store, row) for row, content in enumerate(ids, file.rows)]
            file = file.append(np.array([vectors[content] for content in ids]))
            db.executemany("INSERT INTO vectors VALUES (?, ?, ?)", rows)
            db.execute("UPDATE stores SET rows = ? WHERE id = ?", [file.rows, self._store])

    def _note_degraded(self, db: Connection, content: int) -> None:
        fate = FROM_THUMBNAIL if _thumbnail(db, content) else LEFT_OUT
        select = "SELECT items.id FROM parts JOIN items ON number = item WHERE content = ?"
        self.degraded |= {item_id: fate for (item_id,) in db.execute(select, [content])}


def _wanted(db: Connection, originals: Originals, kinds: dict[int, Kind]) -> Iterator[_Wanted]:
    covered: set[int] = set()
    for content, kind in kinds.items():
        if content in covered:
            continue
        if kind == "text":
            if text := scalar(db, "SELECT text FROM contents WHERE id = ?", content):
                yield _Wanted(Record("", texts=(text,)), {b"": content})
        elif not (original := _original(db, originals, content)):
            continue
        elif kind == "image":
            yield _Wanted(Record("", read=partial(_read, original)), {b"": content})
        else:
            select = """SELECT hash, contents.id FROM parts JOIN contents ON contents.id = content
                WHERE kind = 'video' AND item = (SELECT item FROM parts WHERE content = ?)"""
            frames = dict(db.execute(select, [content]))
            covered.update(frames.values())
            yield _Wanted(Record("", video=original.path), frames)


def _original(db: Connection, originals: Originals, content: int) -> Original | None:
    """The file of any item that shows it."""
    for (item,) in db.execute("SELECT item FROM parts WHERE content = ?", [content]).fetchall():
        with suppress(NotFoundError):
            return originals.find(db, item)
    return None


def _read(original: Original) -> bytes:
    """Nothing, which no decoder takes, if the file turns out to have changed."""
    with suppress(NotFoundError):
        return original.read()
    return b""


def _thumbnail(db: Connection, content: int) -> bytes | None:
    return scalar(db, "SELECT jpeg FROM thumbnails WHERE content = ?", content)
