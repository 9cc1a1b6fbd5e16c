"""Items as the API reads and writes them."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.corpus.records import Metadata, Record
from crosslens.index.catalogue import Catalogue, Connection, scalar
from crosslens.index.contents import stored_contents
from crosslens.index.entries import Preparer
from crosslens.index.fields import merged
from crosslens.index.filters import FieldTypes, Filter
from crosslens.index.validation import FileBytes, JsonObject, Request, Text
from crosslens.index.writer import writing
from crosslens.models.model import Model

MAX_BATCH = 1000


def _addressable(item_id: str) -> str:
    """Clients rewrite `.` and `..` in a URL's path, so such an id could never be reached."""
    if not item_id.isprintable() or {"", ".", ".."} & set(item_id.split("/")):
        raise ValueError("an id is printable text, with no empty, '.' or '..' part between slashes")
    return item_id


class ItemContent(Request):
    image: FileBytes | None = None
    text: Text | None = Field(None, description="Beside an image, its caption.")
    metadata: JsonObject = Field({}, examples=[{"year": 2024, "tags": ["pets"]}])

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.image is None and self.text is None:
            raise ValueError("an item needs an image or a text")
        return self


class NewItem(ItemContent):
    id: Annotated[str, Field(max_length=1024), AfterValidator(_addressable)]


class MetadataChange(Request):
    metadata: JsonObject = Field(description="Fields to set. Null removes a field.")


class ItemChange(MetadataChange):
    id: str = Field(min_length=1)


class Batch(Request):
    """Applied all or not at all: puts first, then patches, then deletions."""

    put: list[NewItem] = Field([], max_length=MAX_BATCH)
    patch: list[ItemChange] = Field([], max_length=MAX_BATCH)
    delete: list[Annotated[str, Field(min_length=1)]] = Field([], max_length=MAX_BATCH)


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


def apply_batch(catalogue: Catalogue, model: Model | None, batch: Batch) -> list[Item]:
    """Returns the items that were put or patched, as this very transaction left them."""
    records = list(map(_record, batch.put))
    preparer = model and Preparer(model.backbone, stored_contents(catalogue, model.backbone))
    batches = preparer.stream(records) if preparer else ()
    entries = [entry for prepared in batches for entry in prepared]
    if failed := next((entry for entry in entries if entry.error), None):
        raise InputError(f"{failed.record.id}: {failed.error}")
    with writing(catalogue, model) as writer:
        for new, entry in zip(batch.put, entries, strict=True):
            if previous := writer.find(new.id):
                writer.bury(previous)
            number, _ = writer.store(new.id, entry, previous, user_metadata=new.metadata)
            writer.db.execute("DELETE FROM uploads WHERE item = ?", [number])
            if new.image:
                writer.db.execute("INSERT INTO uploads VALUES (?, ?)", [number, new.image])
        for change in batch.patch:
            writer.patch(writer.existing(change.id), change.metadata)
        for item in map(writer.existing, dict.fromkeys(batch.delete)):
            writer.bury(item)
            writer.remove(item.number)
        writer.sweep()
        written = [each.id for each in batch.put] + [each.id for each in batch.patch]
        return get_items(writer.db, [each for each in written if each not in batch.delete])


def _record(item: NewItem) -> Record:
    image = item.image
    read = None if image is None else lambda: image
    return Record(item.id, read=read, texts=(item.text,) if item.text else ())


def _read(db: Connection, column: str, keys: Sequence[Any]) -> list[Item]:
    rows = db.execute(
        f"""SELECT items.id, number, source_metadata, user_metadata, sources.name,
            {LOOKS_OF_ITEM},
            (SELECT json_group_array(text) FROM (
                SELECT text FROM parts JOIN contents ON contents.id = content
                WHERE item = number AND kind = 'text' ORDER BY position))
        FROM items LEFT JOIN sources ON sources.id = source
        WHERE items.{column} IN (SELECT value FROM json_each(?)) ORDER BY number""",
        [json.dumps(list(keys))],
    )
    return [
        Item(
            id=item_id,
            number=number,
            metadata=merged(json.loads(from_source), json.loads(from_user)),
            source=source,
            picture_version=version,
            is_video=kind == "video",
            texts=json.loads(texts),
        )
        for item_id, number, from_source, from_user, source, version, kind, texts in rows
    ]
