"""What routes need: the collections that a request's key opens, and links into them."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, HTTPException, Request, Response
from pydantic import BaseModel

from crosslens.corpus.errors import NotFoundError
from crosslens.index.items import Shown
from crosslens.index.query import Result
from crosslens.index.served import Served
from crosslens.models.settings import Settings
from crosslens.service.lanes import Lanes
from crosslens.service.media_cache import MediaCache
from crosslens.service.monitoring import Metrics


class Service:
    """What all requests share."""

    def __init__(self, collections: dict[str, Served], settings: Settings) -> None:
        self.collections, self.settings = collections, settings
        self.lanes = Lanes(settings)
        self.metrics = Metrics(self.lanes)
        self.previews, self.videos = MediaCache(256 << 20), MediaCache(2 << 30)
        self.duplicates: dict[str, tuple[int, str]] = {}
        """For each collection, the last answer and the version that it was for."""


def service_of(request: Request) -> Service:
    return request.app.state.service


def opened_collections(request: Request) -> dict[str, Served]:
    collections = service_of(request).collections.items()
    return {name: each for name, each in collections if request.state.key.opens(name)}


def find_collection(request: Request, name: str) -> Served:
    if not request.state.key.opens(name):
        raise HTTPException(403, "The key is for another collection.")
    collections = service_of(request).collections
    if name not in collections:
        raise NotFoundError(f"There is no collection {name!r}; there is: {', '.join(collections)}.")
    request.state.collection = name  # For the log.
    return collections[name]


def public_name(model_name: str) -> str:
    """The server's paths are none of a client's business."""
    return PurePath(model_name).name if PurePath(model_name).is_absolute() else model_name


def json_response(content: str | bytes) -> Response:
    return Response(content, media_type="application/json")


class Context:
    """A request under /v1/collections/{name}."""

    def __init__(self, request: Request, name: str) -> None:
        self.request, self.collection = request, find_collection(request, name)
        self.service = service_of(request)
        self.lanes = self.service.lanes

    def respond(self, body: BaseModel, shown: Iterable[Shown]) -> Response:
        self.link(shown)
        return json_response(body.model_dump_json())

    def link(self, shown: Iterable[Shown]) -> None:
        """Fill in the links to each one's pictures."""
        key, base = self.request.state.key, f"/v1/collections/{self.collection.name}"
        quoted_base = quote(self.request.scope["root_path"] + base)

        def link(each: Shown, kind: str, more: str = "") -> str:
            path = f"/{kind}/{each.number}"
            signature = key.sign(base + path)
            return f"{quoted_base}{path}?v={each.picture_version}{more}&signature={signature}"

        for each in shown:
            if not each.has_thumbnail:
                continue
            time = each.time if isinstance(each, Result) else None
            each.thumbnail = link(each, "thumbnails", "" if time is None else f"&time={time}")
            each.preview = each.thumbnail if each.is_video else link(each, "previews")
            if each.is_video:
                each.video = link(each, "videos")
            if self.service.settings.serve_originals:
                each.original = link(each, "originals")


async def _context(request: Request, name: str) -> Context:
    return Context(request, name)


InCollection = Annotated[Context, Depends(_context)]
