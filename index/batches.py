"""Puts, patches and deletions, as the API takes and applies them."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue
from crosslens.index.contents import stored_contents
from crosslens.index.entries import Preparer
from crosslens.index.items import MAX_BATCH, Item, get_items
from crosslens.index.validation import FileBytes, JsonObject, Request, Text
from crosslens.index.writer import writing
from crosslens.models.model import Model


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
                writer.bury(previous.number)
            number, _ = writer.store(new.id, entry, previous, user_metadata=new.metadata)
            writer.db.execute("DELETE FROM uploads WHERE item = ?", [number])
            if new.image:
                writer.db.execute("INSERT INTO uploads VALUES (?, ?)", [number, new.image])
        for change in batch.patch:
            writer.patch(writer.existing(change.id), change.metadata)
        if deleted := {item_id: writer.existing(item_id).number for item_id in batch.delete}:
            writer.bury(*deleted.values())
            writer.remove(*deleted.values())
        writer.sweep()
        written = [each.id for each in batch.put] + [each.id for each in batch.patch]
        return get_items(writer.db, [each for each in written if each not in deleted])


def _record(item: NewItem) -> Record:
    image = item.image
    read = None if image is None else lambda: image
    return Record(item.id, read=read, texts=(item.text,) if item.text else ())
