"""Searching a collection."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crosslens.index.query import Answer, Query
from crosslens.service.bodies import documented_body, from_pairs, read_fields
from crosslens.service.context import Context, InCollection

router = APIRouter(prefix="/v1/collections/{name}/search", tags=["search"])

_EXAMPLES = {
    "text to image": {"text": "a cup of coffee", "k": 5},
    "sketch to image": {"sketch": [[[0, 100, 100, 0, 0], [0, 0, 60, 60, 0]]]},
    "more like this": {"like": "coffee.png"},
    "captions for a picture": {"like": "chelsea.png", "target": "text"},
    "filtered": {"text": "the sky", "filter": {"width": {"gte": 600}}},
}
_IN_URL = ("text", "like", "avoid", "target", "k", "min_score", "collapse", "cursor")


def _documented_parameters() -> dict[str, Any]:
    schemas = Query.model_json_schema()["properties"]
    parameters = [{"name": name, "in": "query", "schema": schemas[name]} for name in _IN_URL]
    as_json = {"application/json": {"schema": {"type": "object"}}}
    return {"parameters": [*parameters, {"name": "filter", "in": "query", "content": as_json}]}


@router.post("", response_model=Answer, openapi_extra=documented_body(Query, _EXAMPLES))
async def search(context: InCollection, request: Request) -> Response:
    """Search by text, picture, sketch, id or vector. Pictures are base64, or multipart files."""
    return await run_in_threadpool(_answer, context, await read_fields(request))


@router.get("", response_model=Answer, openapi_extra=_documented_parameters())
def search_by_url(context: InCollection, request: Request) -> Response:
    """The same search, with its fields in the URL."""
    return _answer(context, from_pairs(request.query_params.multi_items()))


def _answer(context: Context, fields: Any) -> Response:
    answer = context.collection.search(Query.checked(fields))
    return context.respond(answer, answer.results)
