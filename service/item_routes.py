"""Reading and writing a collection's items."""

import zlib
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from crosslens.index.items import MAX_BATCH, Batch, Item, ItemContent, ItemPage, MetadataChange
from crosslens.service.bodies import documented_body, parse_json, read_fields
from crosslens.service.context import InCollection

router = APIRouter(prefix="/v1/collections/{name}", tags=["items"])

_TEXT_ITEM = {"text": "a sunny beach", "metadata": {"year": 2024}}
_PUT = documented_body(ItemContent, {"a text": _TEXT_ITEM})
_PATCH = documented_body(MetadataChange, {"tag it": {"metadata": {"tags": ["cat"]}}}, False)
_BATCH = documented_body(Batch, {"one put": {"put": [{"id": "beach", **_TEXT_ITEM}]}}, False)


@router.get("/items", response_model=ItemPage)
def list_items(
    context: InCollection,
    ids: Annotated[list[str], Query(alias="id", max_length=MAX_BATCH, default_factory=list)],
    filter: Annotated[str | None, Query(description="A filter, as JSON.")] = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Response:
    """List items, oldest first; or, with `id` given once or more, read just those."""
    if ids:
        page = ItemPage(items=context.collection.get_many(ids))
    else:
        conditions = parse_json(filter, "filter") if filter else None
        page = context.collection.page(filter=conditions, limit=limit, cursor=cursor)
    return context.respond(page, page.items)


@router.post("/items", response_model=ItemPage, openapi_extra=_BATCH)
async def write_items(context: InCollection, request: Request) -> Response:
    """Put, patch and delete many items, all or none. Answers with those put or patched."""
    batch = await run_in_threadpool(Batch.checked, await read_fields(request))
    page = ItemPage(items=await run_in_threadpool(context.collection.write, batch))
    return context.respond(page, page.items)


@router.get("/items/{id:path}", response_model=Item)
def get_item(context: InCollection, id: str) -> Response:
    item = context.collection.get(id)
    return context.respond(item, [item])


@router.put("/items/{id:path}", response_model=Item, openapi_extra=_PUT)
async def put_item(context: InCollection, id: str, request: Request) -> Response:
    """Add or replace an item. It is searchable when this returns."""
    content = await run_in_threadpool(ItemContent.checked, await read_fields(request))
    item = await run_in_threadpool(context.collection.put, id, **dict(content))
    return context.respond(item, [item])


@router.patch("/items/{id:path}", response_model=Item, openapi_extra=_PATCH)
async def patch_item(context: InCollection, id: str, request: Request) -> Response:
    """Set metadata fields. Index runs keep these edits."""
    change = MetadataChange.checked(await read_fields(request))
    item = await run_in_threadpool(context.collection.patch, id, change.metadata)
    return context.respond(item, [item])


@router.delete("/items/{id:path}", status_code=204)
def delete_item(context: InCollection, id: str) -> None:
    """Delete an item. Its file stays, and index runs do not bring it back."""
    context.collection.delete(id)


@router.get(
    "/thumbnails/{number}",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def get_thumbnail(
    context: InCollection, number: Annotated[int, Path(ge=0, lt=2**53)], request: Request
) -> Response:
    """A JPEG of at most 320 pixels. Results carry the link, signed if the server has a key."""
    jpeg = context.collection.thumbnail(number)
    # no-cache makes browsers ask each time, so that a deleted picture is not shown again.
    headers = {"ETag": f'"{zlib.crc32(jpeg):08x}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(jpeg, headers=headers, media_type="image/jpeg")
