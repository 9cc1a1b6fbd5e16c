"""An item's pictures and video. Routes take its number, so no request can name a file."""

import mimetypes
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import fastapi
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.corpus.locations import on_disk
from crosslens.corpus.object_store import UnreachableError
from crosslens.corpus.pictures import make_preview
from crosslens.index.originals import Original
from crosslens.index.stages import stage
from crosslens.service.context import Context, InCollection
from crosslens.service.keys import LINK_SECONDS
from crosslens.service.lanes import Lane, stop_if_abandoned
from crosslens.service.media_cache import Copy, MediaCache

router = APIRouter(prefix="/v1/collections/{name}", tags=["media"])

Number = Annotated[int, fastapi.Path(ge=0, lt=2**53)]
Seconds = Annotated[float | None, Query(allow_inf_nan=False, description="For a video's frame.")]


class _LargeFile(FileResponse):
    chunk_size = 1 << 20  # Each chunk waits for a thread and for the event loop.


def _answering(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/thumbnails/{number}", **_answering("image/jpeg"))
async def get_thumbnail(context: InCollection, number: Number, time: Seconds = None) -> Response:
    """A JPEG of at most 320 pixels. Use the signed link in a result."""
    return await _thumbnail(context, number, time, _caching(context))


@router.get("/previews/{number}", **_answering("image/jpeg"))
async def get_preview(context: InCollection, number: Number) -> Response:
    """A JPEG of at most 1,280 pixels, without EXIF; the thumbnail if the original is gone."""
    with suppress(NotFoundError, InputError, UnreachableError):
        if not (original := await _original(context, number)).is_video:
            cache, lane = context.service.previews, context.lanes.preview
            copy = await _copy(context, original, cache, lane, _write_preview)
            # Small enough to read here; FileResponse would wait for a thread several times.
            return _jpeg(context, copy.path.read_bytes(), _caching(context))
    return await _thumbnail(context, number, None, "private, no-cache")


@router.get("/videos/{number}", **_answering("video/*"))
async def get_video(context: InCollection, number: Number) -> Response:
    """A copy without metadata, which browsers can play and seek in."""
    original = await _original(context, number)
    if not (original.is_video and original.path):
        raise NotFoundError("There is no such video.")
    copy = await _copy(
        context,
        original,
        context.service.videos,
        context.lanes.video,
        partial(_write_video, context.lanes.video),
    )
    headers = {"Cache-Control": _caching(context)}
    return _LargeFile(copy.path, headers=headers, media_type=copy.media_type)


@router.get("/originals/{number}", **_answering("*/*"))
async def get_original(context: InCollection, number: Number) -> Response:
    """The file as it is, GPS position included. Only with `--serve-originals`."""
    if not context.service.settings.serve_originals:
        raise HTTPException(403, "Originals are off; start the server with --serve-originals.")
    original = await _original(context, number)
    # An upload's name is its sender's choice, so nothing may run or render as a page.
    guessed = mimetypes.guess_type(original.name)[0] or ""
    is_media = guessed.startswith(("image/", "video/")) and "svg" not in guessed
    media_type = guessed if is_media else "application/octet-stream"
    headers = {
        "Cache-Control": _caching(context),
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(original.name, safe='')}",
    }
    if isinstance(original.path, Path):
        return _LargeFile(original.path, headers=headers, media_type=media_type)
    content = await context.lanes.preview.run(context.request, original.read)
    return Response(content, headers=headers, media_type=media_type)


def _caching(context: Context) -> str:
    """A link's `v` changes with the picture. Without one, browsers must ask each time."""
    versioned = "v" in context.request.query_params
    return f"private, max-age={LINK_SECONDS}" if versioned else "private, no-cache"


async def _thumbnail(context: Context, number: int, time: float | None, caching: str) -> Response:
    read = partial(context.collection.thumbnail, number, time)
    return _jpeg(context, await context.lanes.read.run(context.request, read), caching)


def _jpeg(context: Context, jpeg: bytes, caching: str) -> Response:
    headers = {"ETag": f'"{zlib.crc32(jpeg):08x}"', "Cache-Control": caching}
    if context.request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(jpeg, headers=headers, media_type="image/jpeg")


async def _original(context: Context, number: int) -> Original:
    find = partial(context.collection.original, number)
    return await context.lanes.read.run(context.request, find)


async def _copy(
    context: Context,
    original: Original,
    cache: MediaCache,
    lane: Lane,
    write: Callable[[Original, Path], str],
) -> Copy:
    make = partial(cache.make, original.stamp, partial(write, original))
    return cache.find(original.stamp) or await lane.run(context.request, make)


def _write_preview(original: Original, destination: Path) -> str:
    with stage("decode"):
        destination.write_bytes(make_preview(original.read()))
    return "image/jpeg"


def _write_video(lane: Lane, original: Original, destination: Path) -> str:
    from crosslens.corpus.playable import write_playable  # FFmpeg takes a while to load.

    def give_way() -> None:
        """A copy that no one awaits is finished for the next try, unless another is wanted."""
        if lane.jobs > 1:
            stop_if_abandoned()

    assert original.path
    with on_disk(original.path) as path:
        return write_playable(path, destination, give_way)
