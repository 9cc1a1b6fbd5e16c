"""What the server holds, and how it is doing."""

from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from crosslens.index.duplicates import Duplicates
from crosslens.index.reports import CollectionInfo
from crosslens.service.context import InCollection, json_response, opened_collections, service_of
from crosslens.service.lanes import stop_if_abandoned

router = APIRouter(tags=["collections"])


class CollectionName(BaseModel):
    name: str


class Collections(BaseModel):
    collections: list[CollectionName]


def public_name(model_name: str) -> str:
    """The server's paths are none of a client's business."""
    return PurePath(model_name).name if PurePath(model_name).is_absolute() else model_name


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


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The server listens only once its models are warm, so any answer means full speed."""
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus. They cover every collection, so the key must too."""
    if request.state.key.collection is not None:
        raise HTTPException(403, "Metrics need a key for every collection.")
    text = generate_latest(service_of(request).metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
