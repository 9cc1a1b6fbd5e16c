"""Reading and writing a collection's items."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from crosslens.corpus.json_text import parse_json
from crosslens.index.batches import Batch, ItemContent, MetadataChange
from crosslens.index.items import MAX_BATCH, Item, ItemPage, Listing
from crosslens.service.bodies import read_body
from crosslens.service.context import InCollection
from crosslens.service.openapi import documented_body

router = APIRouter(prefix="/v1/collections/{name}", tags=["items"])

_TEXT_ITEM: dict[str, Any] = {"text": "a sunny beach", "metadata": {"year": 2024}}
_PUT = documented_body(ItemContent, {"a text": _TEXT_ITEM}, with_files=True)
_PATCH = documented_body(MetadataChange, {"tag it": {"metadata": {"tags": ["cat"]}}})
_BATCH = documented_body(Batch, {"one put": {"put": [{"id": "beach", **_TEXT_ITEM}]}})
_LISTING = documented_body(Listing, {"wide ones": {"filter": {"width": {"gte": 600}}}})


@router.get("/items", response_model=ItemPage)
async def list_items(
    context: InCollection,
    ids: Annotated[list[str], Query(alias="id", max_length=MAX_BATCH, default_factory=list)],
    filter: Annotated[str | None, Query(description="A filter, as JSON.")] = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Response:
    """List items, oldest first; or, with `id` given once or more, read just those."""

    def read() -> Response:
        if ids:
            page = ItemPage(items=context.collection.get_many(ids))
        else:
            conditions = parse_json(filter, "filter") if filter else None
            page = context.collection.page(filter=conditions, limit=limit, cursor=cursor)
        return context.respond(page, page.items)

    # A filter can take as long as a search, which thumbnails should not wait for.
    return await (context.lanes.search if filter else context.lanes.read).run(context.request, read)


@router.post("/list", response_model=ItemPage, openapi_extra=_LISTING)
async def list_items_by_body(context: InCollection, request: Request) -> Response:
    """The same listing, with the filter kept out of the URL and so out of proxies' logs."""
    listing = await read_body(request, Listing)

    def read() -> Response:
        page = context.collection.page(**dict(listing()))
        return context.respond(page, page.items)

    return await context.lanes.search.run(request, read)


@router.post("/items", response_model=ItemPage, openapi_extra=_BATCH)
async def write_items(context: InCollection, request: Request) -> Response:
    """Put, patch and delete many items, all or none. Answers with those put or patched."""
    batch = await read_body(request, Batch)

    def write() -> Response:
        page = ItemPage(items=context.collection.write(batch()))
        return context.respond(page, page.items)

    return await context.lanes.batch.run(request, write)


@router.get("/items/{id:path}", response_model=Item)
async def get_item(context: InCollection, id: str) -> Response:
    item = await context.lanes.read.run(context.request, partial(context.collection.get, id))
    return context.respond(item, [item])


@router.put("/items/{id:path}", response_model=Item, openapi_extra=_PUT)
async def put_item(context: InCollection, id: str, request: Request) -> Response:
    """Add or replace an item. It is searchable when this returns."""
    content = await read_body(request, ItemContent)
    item = await context.lanes.write.run(
        request, lambda: context.collection.put(id, **dict(content()))
    )
    return context.respond(item, [item])


@router.patch("/items/{id:path}", response_model=Item, openapi_extra=_PATCH)
async def patch_item(context: InCollection, id: str, request: Request) -> Response:
    """Set metadata fields. Index runs keep these edits."""
    change = await read_body(request, MetadataChange)
    item = await context.lanes.write.run(
        request, lambda: context.collection.patch(id, change().metadata)
    )
    return context.respond(item, [item])


@router.delete("/items/{id:path}", status_code=204)
async def delete_item(context: InCollection, id: str) -> None:
    """Delete an item. Its file stays, and index runs do not bring it back."""
    await context.lanes.write.run(context.request, partial(context.collection.delete, id))
