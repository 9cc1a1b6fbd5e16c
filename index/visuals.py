"""DATA's pictures and videos as thumbnails, which is how a bundle's own encoder sees them."""

import logging
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import NamedTuple

from crosslens.corpus.errors import InputError
from crosslens.corpus.locations import on_disk
from crosslens.corpus.pictures import THUMBNAIL_SIDE, decode_picture, make_thumbnail
from crosslens.corpus.records import Record, sentence
from crosslens.index.catalogue import Catalogue
from crosslens.index.contents import content_hash, video_hash
from crosslens.index.datasets import Data
from crosslens.index.entries import Progress

log = logging.getLogger(__name__)

FRAMES_PER_SECOND = 4
MOST_FRAMES = 256


class Visual(NamedTuple):
    record: Record
    hash: bytes
    thumbnails: list[bytes]
    """A picture's one, or a video's in order of time."""


def read_visuals(data: Data, progress: Progress) -> Iterator[Visual]:
    """One at a time, in flat memory. Texts, and items known only by a vector, are left out."""
    with closing(Catalogue(data.collection)) if data.collection else nullcontext() as catalogue:
        progress(0, len(data.photos))
        for done, record in enumerate(data.photos, 1):
            # A collection's thumbnails save decoding, but of a video they are too few.
            stored = _stored(catalogue, record) if catalogue and not record.video else None
            try:
                if visual := stored or _decoded(record):
                    yield visual
            except (InputError, OSError) as error:
                log.warning("Skipped %r: %s", record.id, sentence(error))
            progress(done, len(data.photos))


def _stored(catalogue: Catalogue, record: Record) -> Visual | None:
    with catalogue.read() as db:
        rows = db.execute(
            """SELECT hash, jpeg FROM items JOIN parts ON item = number
            JOIN contents ON contents.id = parts.content JOIN thumbnails USING (content)
            WHERE items.id = ? ORDER BY position LIMIT ?""",
            [record.id, MOST_FRAMES],
        ).fetchall()
    return Visual(record, rows[0][0], [jpeg for _, jpeg in rows]) if rows else None


def _decoded(record: Record) -> Visual | None:
    if record.video:
        from crosslens.corpus.videos import open_video

        with on_disk(record.video) as path, open_video(path, THUMBNAIL_SIDE) as video:
            rate = min(FRAMES_PER_SECOND, MOST_FRAMES / max(video.facts["duration"], 1))
            thumbnails = [make_thumbnail(pixels) for _, pixels in video.frames(rate)]
            return Visual(record, video_hash(path), thumbnails)
    if not record.read:
        return None
    file = record.read()
    return Visual(
        record, content_hash("image", file), [make_thumbnail(decode_picture(file).pixels)]
    )
