"""Searching a collection."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, model_validator

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.index import validation
from crosslens.index.items import MAX_BATCH
from crosslens.index.query import Answer, Query
from crosslens.service.bodies import from_pairs, read_body
from crosslens.service.context import Context, InCollection, json_response
from crosslens.service.openapi import documented_body

router = APIRouter(prefix="/v1/collections/{name}/search", tags=["search"])

MAX_BATCH_RESULTS = 100_000

_EXAMPLES = {
    "text to image": {"text": "a cup of coffee", "k": 5},
    "sketch to image": {"sketch": [[[0, 100, 100, 0, 0], [0, 0, 60, 60, 0]]]},
    "more like this": {"like": "coffee.png"},
    "captions for a picture": {"like": "chelsea.png", "target": "text"},
    "filtered": {"text": "the sky", "filter": {"width": {"gte": 600}}},
}
_IN_URL = ("text", "like", "avoid", "target", "k", "min_score", "collapse", "cursor")


class Queries(validation.Request):
    queries: list[Query] = Field(min_length=1, max_length=MAX_BATCH)

    @model_validator(mode="after")
    def _not_too_many_results(self) -> Self:
        if sum(query.k for query in self.queries) > MAX_BATCH_RESULTS:
            raise ValueError(f"the queries' k may add up to at most {MAX_BATCH_RESULTS:,}")
        return self


class Answers(BaseModel):
    answers: list[Answer]


_ONE = documented_body(Query, _EXAMPLES, with_files=True)
_MANY = documented_body(Queries, {"two": {"queries": [{"text": "a cat"}, {"text": "a rocket"}]}})


def _documented_parameters() -> dict[str, Any]:
    schemas = Query.model_json_schema()["properties"]
    parameters = [{"name": name, "in": "query", "schema": schemas[name]} for name in _IN_URL]
    as_json = {"application/json": {"schema": {"type": "object"}}}
    return {"parameters": [*parameters, {"name": "filter", "in": "query", "content": as_json}]}


@router.post("", response_model=Answer, openapi_extra=_ONE)
async def search(context: InCollection, request: Request) -> Response:
    """Search by text, picture, sketch, clip, id or vector. Files are base64, or multipart."""
    return await _search(context, await read_body(request, Query))


@router.get("", response_model=Answer, openapi_extra=_documented_parameters())
async def search_by_url(context: InCollection, request: Request) -> Response:
    """The same search, with its fields in the URL."""
    return await _search(context, partial(from_pairs, request.query_params.multi_items(), Query))


@router.post("/batch", response_model=Answers, openapi_extra=_MANY)
async def search_many(context: InCollection, request: Request) -> Response:
    """An answer for each query, in order. They share the encoder's batches."""
    parse, lanes = await read_body(request, Queries), context.lanes
    queries = (await lanes.search.run(request, parse)).queries
    lane = lanes.clip if any(query.video for query in queries) else lanes.search

    def answer(number: int) -> str:
        try:
            return _answer(context, queries[number])
        except (InputError, NotFoundError) as error:
            raise type(error)(f"queries.{number}: {error}") from None

    answers = await lane.map(request, answer, range(len(queries)))
    return json_response(f'{{"answers":[{",".join(answers)}]}}')


async def _search(context: Context, parse: Callable[[], Query]) -> Response:
    def answer_unless_slow() -> str | Query:
        query = parse()
        return query if query.video else _answer(context, query)

    outcome = await context.lanes.search.run(context.request, answer_unless_slow)
    if isinstance(outcome, Query):  # A few clips would hold every search thread for a minute.
        outcome = await context.lanes.clip.run(context.request, partial(_answer, context, outcome))
    return json_response(outcome)


def _answer(context: Context, query: Query) -> str:
    answer = context.collection.search(query)
    context.link(answer.results)
    return answer.model_dump_json()
