"""A content is a picture, a text or a video's frame, known by its hash and stored once."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.errors import InputError
from crosslens.corpus.locations import on_disk
from crosslens.corpus.records import Metadata, Record
from crosslens.index.catalogue import Catalogue, Connection, Kind, scalar
from crosslens.index.generations import Generation, read_generation
from crosslens.models.arrays import Vectors
from crosslens.models.backbone import Backbone
from crosslens.models.towers import Input

PICTURE_OF_ITEM = """JOIN parts ON item = number AND kind != 'text' AND position = 0
    JOIN contents ON contents.id = parts.content"""
"""Joins `items` to the content of its picture, or of its video's first frame."""

_PREFIX_BYTES = 8
_STORED_CONTENT = """SELECT contents.id, facts, jpeg, file, row FROM contents
    JOIN vectors ON content = contents.id JOIN stores ON stores.id = store
    LEFT JOIN thumbnails USING (content)
    WHERE hash = ? AND store = (SELECT store FROM generations WHERE state = 'live')"""


@dataclass(slots=True)
class Content:
    """Whole even when already stored, since a deletion may come between preparing and storing."""

    kind: Kind
    hash: bytes
    text: str | None = None
    facts: Metadata = field(default_factory=dict)
    thumbnail: bytes | None = None
    vector: Vectors | None = None
    waiting_input: Input | None = None
    encoded: bool = False
    time: float | None = None
    """Of a video's frame, in seconds."""
    fingerprint: bytes | None = None
    """Of the whole video, on its first frame."""


Known = Callable[[Kind, bytes], Content | None]
"""Finds content that was encoded before, by its hash."""


def content_hash(kind: Kind, data: bytes, given_vector: NDArray[Any] | None = None) -> bytes:
    digest = hashlib.sha256(kind.encode())
    digest.update(data)
    digest.update(b"" if given_vector is None else given_vector.tobytes())
    return digest.digest()


def video_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(b"video")).digest()


def picture_hash(record: Record) -> bytes | None:
    """None if the record has no picture or video, or it cannot be read now."""
    given = record.vectors().get("image") if record.vectors else None
    try:
        if record.video:
            with on_disk(record.video) as path:
                return video_hash(path)
        if record.read or given is not None:
            return content_hash("image", record.read() if record.read else b"", given)
    except (InputError, OSError):
        pass
    return None


def stored_contents(catalogue: Catalogue, backbone: Backbone) -> Known:
    """Finds what the collection holds, for as long as this backbone is its live one."""
    last_read: Generation | None = None

    def known(kind: Kind, key: bytes) -> Content | None:
        nonlocal last_read
        with catalogue.read() as db:
            if not (found := db.execute(_STORED_CONTENT, [key]).fetchone()):
                return None
            number, facts, thumbnail, file, row = found
            content = Content(kind, key, None, json.loads(facts), thumbnail)
            if kind == "video":
                select = "SELECT bytes FROM fingerprints WHERE content = ?"
                content.fingerprint = scalar(db, select, number)
            live = last_read
            if not live or live.backbone.path.name != file or live.backbone.rows <= row:
                live = last_read = read_generation(catalogue, db)
        if live.model.backbone.fingerprint != backbone.id.fingerprint:
            return None
        try:
            content.vector = live.backbone.mapped[row].astype(np.float32)
        except FileNotFoundError:  # Compaction has just replaced the file.
            return None
        return content

    return known


def hash_prefixes(catalogue: Catalogue) -> NDArray[np.bytes_]:
    """The start of every stored content's hash, sorted: enough to tell what is surely new."""
    with catalogue.read() as db:
        rows = db.execute("SELECT substr(hash, 1, ?) FROM contents ORDER BY hash", [_PREFIX_BYTES])
        return np.fromiter((prefix for (prefix,) in rows), f"S{_PREFIX_BYTES}")


def is_among(prefixes: NDArray[np.bytes_], key: bytes) -> bool:
    wanted = np.array(key[:_PREFIX_BYTES], prefixes.dtype)
    return bool(prefixes.searchsorted(wanted, "right") > prefixes.searchsorted(wanted, "left"))


def thumbnails_of(db: Connection, parts: list[int]) -> list[bytes | None]:
    rows = db.execute(
        """SELECT jpeg FROM json_each(?) AS wanted LEFT JOIN parts ON parts.id = wanted.value
        LEFT JOIN thumbnails USING (content) ORDER BY wanted.key""",
        [json.dumps(parts)],
    )
    return [jpeg for (jpeg,) in rows]


def fingerprint_of(db: Connection, item: int) -> bytes:
    select = "SELECT bytes FROM parts JOIN fingerprints USING (content) WHERE item = ?"
    return scalar(db, select, item)
