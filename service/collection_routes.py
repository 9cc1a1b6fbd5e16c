"""What the server holds."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from crosslens.index.duplicates import Duplicates
from crosslens.index.reports import CollectionInfo
from crosslens.service.context import InCollection, json_response, opened_collections, public_name
from crosslens.service.lanes import stop_if_abandoned

router = APIRouter(tags=["collections"])


class CollectionName(BaseModel):
    name: str


class Collections(BaseModel):
    collections: list[CollectionName]


@router.get("/v1/collections")
async def list_collections(request: Request) -> Collections:
    """Those that the key opens."""
    names = opened_collections(request)
    return Collections(collections=[CollectionName(name=name) for name in names])


@router.get("/v1/collections/{name}")
async def describe_collection(context: InCollection) -> CollectionInfo:
    """Counts, model, index, fields with their values, and the last run with its skipped files."""
    info = await context.lanes.search.run(context.request, context.collection.info)
    for source in info.sources:
        source.location = None
    names = {
        part: each.model_copy(update={"name": public_name(each.name)})
        for part, each in info.model
        if each
    }
    info.model = info.model.model_copy(update=names)
    return info


@router.get("/v1/collections/{name}/duplicates", response_model=Duplicates)
async def find_duplicates(context: InCollection) -> Response:
    """Groups of copies. It can take minutes, and is remembered until the collection changes."""
    collection, remembered = context.collection, context.service.duplicates

    def find() -> Response:
        version = collection.version
        if collection.name not in remembered or remembered[collection.name][0] != version:
            found = collection.duplicates(progress=lambda done, total: stop_if_abandoned())
            remembered[collection.name] = version, found.model_dump_json()
        return json_response(remembered[collection.name][1])

    return await context.lanes.duplicates.run(context.request, find)
