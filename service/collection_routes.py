"""What the server holds, and whether it is ready."""

from pathlib import PurePath

from fastapi import APIRouter, Request
from pydantic import BaseModel

from crosslens.index.reports import CollectionInfo
from crosslens.service.context import InCollection

router = APIRouter(tags=["collections"])


class CollectionName(BaseModel):
    name: str


class Collections(BaseModel):
    collections: list[CollectionName]


@router.get("/v1/collections")
async def list_collections(request: Request) -> Collections:
    names = request.app.state.collections
    return Collections(collections=[CollectionName(name=name) for name in names])


@router.get("/v1/collections/{name}")
def describe_collection(context: InCollection) -> CollectionInfo:
    """Counts, model, index, fields with their values, and the last run with its skipped files."""
    info = context.collection.info()
    # The server's paths are none of a client's business.
    for source in info.sources:
        source.location = None
    names = {
        part: each.model_copy(update={"name": PurePath(each.name).name})
        for part, each in info.model
        if each and PurePath(each.name).is_absolute()
    }
    info.model = info.model.model_copy(update=names)
    return info


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The server listens only once its models are warm, so any answer means full speed."""
    return {"status": "ok"}
