"""A collection as training or evaluation data: its items as records, and its stored vectors."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue
from crosslens.index.contents import Content
from crosslens.index.generations import read_generation
from crosslens.index.items import Listing, list_items
from crosslens.index.originals import Original, Originals
from crosslens.models.backbone import Backbone


def collection_records(folder: Path) -> list[Record]:
    """A picture's file is looked for only once it is read, since its vector is often enough."""
    catalogue = Catalogue(folder)
    with catalogue.read() as db:
        originals = Originals(catalogue, db)
        items = list_items(db, Listing.model_construct(limit=2**62)).items

    @cache
    def find(number: int) -> Original:
        with catalogue.read() as db:
            return originals.find(db, number)

    records = [Record(each.id, texts=tuple(each.texts), metadata=each.metadata) for each in items]
    for item, record in zip(items, records, strict=True):
        if item.is_video:
            with suppress(NotFoundError):
                record.video = find(item.number).path
        elif item.has_thumbnail:
            record.read = partial(_read, find, item.number)
    return records


def _read(find: Callable[[int], Original], number: int) -> bytes:
    try:
        return find(number).read()
    except NotFoundError as error:
        raise InputError(str(error)) from None  # As a source's unreadable file, it is skipped.


def stored_contents(folder: Path, backbone: Backbone, thumbnails: bool) -> dict[str, list[Content]]:
    """By item. There are none if the collection has another backbone."""
    contents = defaultdict(list)
    with closing(Catalogue(folder)) as catalogue, catalogue.read() as db:
        if catalogue.model_id.backbone.fingerprint != backbone.id.fingerprint:
            return {}
        generation = read_generation(catalogue, db)
        for item_id, kind, key, text, row, thumbnail in db.execute(
            """SELECT items.id, kind, hash, text, row,
                (SELECT jpeg FROM thumbnails WHERE ? AND thumbnails.content = parts.content)
            FROM items JOIN parts ON item = number
            JOIN contents ON contents.id = parts.content JOIN vectors USING (content)
            WHERE store = ? ORDER BY parts.id""",
            [thumbnails, generation.store],
        ):
            vector = generation.backbone.mapped[row].astype(np.float32)
            contents[item_id].append(Content(kind, key, text, thumbnail=thumbnail, vector=vector))
    return dict(contents)
