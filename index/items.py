"""Items as the API reads them."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import from_json

from crosslens.corpus.errors import NotFoundError
from crosslens.corpus.records import Metadata
from crosslens.index.catalogue import Connection, scalar
from crosslens.index.fields import merged
from crosslens.index.filters import FieldTypes, Filter
from crosslens.index.validation import JsonObject, Request

MAX_BATCH = 1000


class Listing(Request):
    filter: JsonObject | None = None
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$")


class Shown(BaseModel):
    """What items and search results have in common."""

    id: str
    number: int = Field(description="The item's integer, which is never reused.")
    metadata: Metadata
    thumbnail: str | None = Field(None, description="A link, over HTTP.")
    preview: str | None = Field(None, description="A link to a larger picture, without EXIF.")
    original: str | None = Field(None, description="A link to the file, if the server gives it.")
    video: str | None = Field(None, description="A link that plays a video.")
    picture_version: str | None = Field(None, exclude=True, repr=False)
    """Changes with the thumbnail. None if there is none."""
    is_video: bool = Field(False, exclude=True, repr=False)

    @property
    def has_thumbnail(self) -> bool:
        return self.picture_version is not None


class Item(Shown):
    source: str | None = Field(description="Null for an item put through the API.")
    texts: list[str] = Field(description="A picture's captions, or a text item's text.")


class ItemPage(BaseModel):
    items: list[Item]
    next_cursor: str | None = None


LOOKS_OF_ITEM = """
    (SELECT lower(hex(substr(hash, 1, 6))) FROM parts AS shown JOIN thumbnails USING (content)
        JOIN contents ON contents.id = shown.content WHERE shown.item = items.number),
    (SELECT kind FROM parts AS shown WHERE shown.item = items.number AND kind != 'text')"""
"""Two columns: its `picture_version`, and 'image', 'video' or NULL."""


def get_items(db: Connection, ids: Sequence[str]) -> list[Item]:
    return in_order(existing_items(db, ids), ids)


def existing_items(db: Connection, ids: Sequence[str]) -> list[Item]:
    return _read(db, "id", ids)


def in_order(items: list[Item], ids: Sequence[str]) -> list[Item]:
    found = {item.id: item for item in items}
    if missing := [item_id for item_id in ids if item_id not in found]:
        raise NotFoundError(f"There is no item {missing[0]!r}.")
    return [found[item_id] for item_id in ids]


def numbered_items(db: Connection, numbers: Sequence[int]) -> list[Item]:
    """Those that exist, in the order given."""
    found = {item.number: item for item in _read(db, "number", numbers)}
    return [found[number] for number in numbers if number in found]


def list_items(db: Connection, listing: Listing, fields: FieldTypes | None = None) -> ItemPage:
    passing = Filter(db, listing.filter or {}, fields).following(
        int(listing.cursor or 0), listing.limit + 1
    )
    items = _read(db, "number", passing[: listing.limit].tolist())
    more = len(passing) > listing.limit
    return ItemPage(items=items, next_cursor=str(items[-1].number) if more else None)


def read_thumbnail(db: Connection, number: int, time: float | None) -> bytes:
    select = """SELECT jpeg FROM parts JOIN thumbnails USING (content) WHERE item = ?
        ORDER BY abs(time - ?), position LIMIT 1"""
    if not (jpeg := scalar(db, select, number, time)):
        raise NotFoundError("There is no such thumbnail.")
    return jpeg


def metadata_of(rows: list[Any]) -> list[Metadata]:
    """Of rows that start with an item's two columns of it. One parse for all is the quickest."""
    pairs = ",".join(f"[{row[0]},{row[1]}]" for row in rows)
    return [merged(*pair) for pair in json.loads(f"[{pairs}]")]


def _read(db: Connection, column: str, keys: Sequence[Any]) -> list[Item]:
    rows = db.execute(
        f"""SELECT source_metadata, user_metadata, items.id, number, sources.name, {LOOKS_OF_ITEM},
            (SELECT json_group_array(text) FROM (
                SELECT text FROM parts JOIN contents ON contents.id = content
                WHERE item = number AND kind = 'text' ORDER BY position))
        FROM items LEFT JOIN sources ON sources.id = source
        WHERE items.{column} IN (SELECT value FROM json_each(?)) ORDER BY number""",
        [json.dumps(list(keys))],
    ).fetchall()
    return [
        Item(
            id=item_id,
            number=number,
            metadata=metadata,
            source=source,
            picture_version=version,
            is_video=kind == "video",
            texts=from_json(texts),
        )
        for metadata, (_, _, item_id, number, source, version, kind, texts) in zip(
            metadata_of(rows), rows, strict=True
        )
    ]
