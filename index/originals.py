"""The files that items were made from: an upload, or a file in a source that is still there."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crosslens.corpus.embeddings import is_embeddings_folder
from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.corpus.locations import Location
from crosslens.corpus.lookup import find_file, find_shard_member
from crosslens.index.catalogue import Catalogue, Connection, scalar
from crosslens.index.contents import PICTURE_OF_ITEM, content_hash
from crosslens.index.sources import Source, list_sources

_GONE = "The item's file is missing, or has changed since it was indexed."


@dataclass(frozen=True)
class Original:
    name: str
    stamp: str
    """Changes with the content."""
    path: Location | None
    """Of a video, or of a picture that is a file of its own on disk."""
    read: Callable[[], bytes]
    is_video: bool


class Originals:
    """Looks up each file by its name alone, so that no source is scanned."""

    def __init__(self, catalogue: Catalogue, db: Connection) -> None:
        self._catalogue = catalogue
        self._sources = {source.id: source for source in list_sources(db)}

    def find(self, db: Connection, number: int) -> Original:
        select = f"SELECT items.id, source, kind, hash, facts FROM items {PICTURE_OF_ITEM}"
        found = db.execute(f"{select} WHERE number = ?", [number]).fetchone()
        if not found:
            raise NotFoundError("There is no such picture or video.")
        item_id, source_id, kind, key, facts = found
        original = partial(
            Original, item_id.rpartition("/")[2], key.hex(), is_video=kind == "video"
        )
        if source_id is None:
            return original(None, partial(_checked, partial(self._upload, number), key))
        if not (source := self._sources.get(source_id)):
            raise NotFoundError(_GONE)
        name = item_id.removeprefix(source.prefix)
        if file := find_file(source.location, source.options, name, _size(facts)):
            has_path = kind == "video" or isinstance(file.location, Path)
            read_file = partial(_checked, file.read, None if kind == "video" else key, source)
            return original(file.location if has_path else None, read_file)
        if read := find_shard_member(source.location, source.options, name):
            return original(None, partial(_checked, read, key))
        raise NotFoundError(_GONE)

    def _upload(self, number: int) -> bytes:
        with self._catalogue.read() as db:
            return scalar(db, "SELECT bytes FROM uploads WHERE item = ?", number) or b""


def _size(facts: str) -> int | None:
    return json.loads(facts).get("size_bytes")


def _checked(read: Callable[[], bytes], key: bytes | None, source: Source | None = None) -> bytes:
    try:
        data = read()
    except (OSError, InputError):
        raise NotFoundError(_GONE) from None
    differs = key and content_hash("image", data) != key
    # An imported picture's hash covers its vector too, so only its size can be checked.
    if differs and not (source and is_embeddings_folder(source.location)):
        raise NotFoundError(_GONE)
    return data
