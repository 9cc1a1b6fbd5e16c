"""clip-retrieval's three routes, for its `ClipClient` and its web page."""

import base64
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, JsonValue
from pydantic_core import to_json

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.index import validation
from crosslens.index.items import Item
from crosslens.index.query import MAX_K, Query, Result
from crosslens.index.served import Served
from crosslens.service.bodies import read_body
from crosslens.service.context import find_collection, json_response, opened_collections, service_of
from crosslens.service.fetching import fetch_picture
from crosslens.service.openapi import documented_body

router = APIRouter(tags=["clip-retrieval"])

MAX_INLINE_PICTURES = 1000

Rows = list[dict[str, JsonValue]]
_OUR_COLUMNS = ("id", "similarity", "image", "caption")


class KnnQuery(validation.Request, extra="ignore"):
    """Other fields, such as those for the aesthetic and safety models, are ignored."""

    text: str | None = None
    image: str | None = Field(None, description="A picture file, in base64.")
    image_url: str | None = Field(None, description="On a host in CROSSLENS_FETCH_HOSTS.")
    embedding_input: list[float] | None = Field(None, max_length=65_536, fail_fast=True)
    modality: str = Field("image", description="What to find; anything but `image` means text.")
    indice_name: str | None = Field(None, description="A collection; by default the first.")
    num_images: int = Field(40, ge=0, le=MAX_K, description="Results with their columns.")
    num_result_ids: int | None = Field(None, ge=1, le=MAX_K, description="Results in all.")
    deduplicate: bool = False

    @property
    def url_to_fetch(self) -> str | None:
        return None if self.text or self.image else self.image_url


class MetadataQuery(validation.Request, extra="ignore"):
    ids: list[Annotated[int, Field(ge=0, lt=2**53)]] = Field(max_length=MAX_K)
    indice_name: str | None = None


_KNN = documented_body(KnnQuery, {"by text": {"text": "a cat", "num_images": 5}})
_METADATA = documented_body(MetadataQuery, {"two": {"ids": [1, 2]}})


@router.get("/indices-list")
async def indices_list(request: Request) -> list[str]:
    return list(opened_collections(request))


@router.post("/knn-service", response_model=Rows, openapi_extra=_KNN)
async def knn_service(request: Request) -> Response:
    """Results, best first. Each has `id`, which is the item's number, and `similarity`."""
    parse, service = await read_body(request, KnnQuery), service_of(request)
    asked = await service.lanes.search.run(request, parse)
    collection = _index(request, asked.indice_name)

    def search() -> Response:
        query = _main_part(asked, collection, service.settings.fetch_hosts) | {
            "target": "image" if asked.modality == "image" else "text",
            "k": asked.num_result_ids or asked.num_images,
            "collapse": asked.deduplicate,
        }
        results = collection.search(Query.checked(query)).results
        return json_response(to_json(_rows(collection, results, asked.num_images)))

    lane = service.lanes.fetch if asked.url_to_fetch else service.lanes.search
    return await lane.run(request, search)


@router.post("/metadata", response_model=Rows, openapi_extra=_METADATA)
async def metadata(request: Request) -> Response:
    """The columns of those of these results that still exist."""
    parse = await read_body(request, MetadataQuery)

    def read() -> Response:
        asked = parse()
        collection = _index(request, asked.indice_name)
        rows = [
            {"id": item.number, "metadata": _columns(collection, item, place)}
            for place, item in enumerate(collection.numbered(asked.ids))
        ]
        return json_response(to_json(rows))

    return await service_of(request).lanes.search.run(request, read)


def _index(request: Request, name: str | None) -> Served:
    return find_collection(request, name or next(iter(opened_collections(request)), ""))


def _main_part(asked: KnnQuery, collection: Served, hosts: list[str]) -> dict[str, Any]:
    if url := asked.url_to_fetch:
        # "More like this" sends a result's URL, whose vector we have.
        with suppress(InputError):
            if known := collection.page(filter={"url": url}, limit=1).items:
                return {"like": known[0].id}
        return {"image": fetch_picture(url, hosts)}
    given = {"text": asked.text, "image": asked.image, "vector": asked.embedding_input}
    if not (name := next(filter(given.get, given), None)):
        raise InputError("Give one of text, image, image_url and embedding_input.")
    return {name: given[name]}


def _rows(collection: Served, results: list[Result], with_columns: int) -> list[dict[str, Any]]:
    """An id names an item, so of a picture's several captions only the best is a result."""
    best: dict[int, Result] = {}
    for result in results:
        best.setdefault(result.number, result)
    rows = {number: {"id": number, "similarity": each.score} for number, each in best.items()}
    for place, item in enumerate(collection.numbered(list(best)[:with_columns])):
        rows[item.number] |= _columns(collection, item, place, best[item.number].text)
    return list(rows.values())


def _columns(
    collection: Served, item: Item, place: int, caption: str | None = None
) -> dict[str, Any]:
    """The page takes any column that is present for text, so a missing one is left out."""
    columns = {name: value for name, value in item.metadata.items() if name not in _OUR_COLUMNS}
    columns["image_path"] = item.id
    if caption := caption or next(iter(item.texts), None):
        columns["caption"] = caption
    if item.has_thumbnail and place < MAX_INLINE_PICTURES:
        with suppress(NotFoundError):  # Deleted since.
            columns["image"] = base64.b64encode(collection.thumbnail(item.number)).decode()
    return columns
