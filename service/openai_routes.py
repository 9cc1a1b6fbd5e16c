"""OpenAI's embeddings route, with Infinity's `modality` for pictures."""

import base64
import time
from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator, Field
from pydantic_core import to_json

from crosslens.corpus.errors import InputError
from crosslens.index import validation
from crosslens.index.query import Query
from crosslens.index.query_vectors import encode_query
from crosslens.models.model import Model
from crosslens.service.bodies import read_body
from crosslens.service.context import json_response, opened_collections, public_name, service_of
from crosslens.service.fetching import fetch_picture
from crosslens.service.openapi import documented_body

router = APIRouter(prefix="/v1", tags=["OpenAI"])

MAX_INPUTS = 2048

_Inputs = Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS)]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class EmbeddingsQuery(validation.Request, extra="ignore"):
    input: Annotated[_Inputs, BeforeValidator(_listed, json_schema_input_type=str | _Inputs)]
    modality: Literal["text", "image"] = Field(
        "text", description="A picture is a `data:` URI, or a URL on a listed host."
    )
    model: str | None = Field(
        None, description="A backbone's or a collection's name. Ignored if there is one backbone."
    )
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=0, description="Keep only so many; 0 keeps all.")

    def is_url(self, given: str) -> bool:
        return self.modality == "image" and given[:8].lower().startswith(("http://", "https://"))


class Embedding(BaseModel):
    object: Literal["embedding"] = "embedding"
    embedding: list[float] | str
    index: int


class Embeddings(BaseModel):
    object: Literal["list"] = "list"
    data: list[Embedding]
    model: str
    usage: dict[str, int] = Field(description="Counts texts' characters, and a picture as one.")
    id: str
    created: int


_BODY = documented_body(EmbeddingsQuery, {"two texts": {"input": ["a cat", "a rocket"]}})


@router.get("/models")
async def list_models(request: Request) -> dict[str, Any]:
    """The backbones of the collections that the key opens."""
    models = await service_of(request).lanes.read.run(request, lambda: _models(request))
    about = {"object": "model", "created": 0, "owned_by": "crosslens"}
    names = dict.fromkeys(map(_name, models.values()))
    return {"object": "list", "data": [{"id": name, **about} for name in names]}


@router.post("/embeddings", response_model=Embeddings, openapi_extra=_BODY)
async def embeddings(request: Request) -> Response:
    """The backbone's unit vectors, which a search takes as `vector`."""
    parse, service = await read_body(request, EmbeddingsQuery), service_of(request)

    def prepare() -> tuple[EmbeddingsQuery, Model]:
        asked = parse()
        model = _chosen(_models(request), asked.model)
        if (asked.dimensions or 0) > model.backbone.dimension:
            raise InputError(f"The model's vectors have {model.backbone.dimension} dimensions.")
        return asked, model

    asked, model = await service.lanes.search.run(request, prepare)

    def embed(index: int) -> Embedding:
        given, hosts = asked.input[index], service.settings.fetch_hosts
        try:
            content = fetch_picture(given, hosts) if asked.is_url(given) else given
            encoded = encode_query(model, Query.checked({asked.modality: content}))
        except InputError as error:
            raise InputError(f"input.{index}: {error}") from None
        vector = encoded.vectors[asked.modality].ravel()[: asked.dimensions or None].astype("<f4")
        if asked.encoding_format == "base64":
            return Embedding(embedding=base64.b64encode(vector.tobytes()).decode(), index=index)
        return Embedding(embedding=vector.tolist(), index=index)

    lane = service.lanes.fetch if any(map(asked.is_url, asked.input)) else service.lanes.search
    used = sum(map(len, asked.input)) if asked.modality == "text" else len(asked.input)
    answer = Embeddings(
        data=await lane.map(request, embed, range(len(asked.input))),
        model=_name(model),
        usage={"prompt_tokens": used, "total_tokens": used},
        id=uuid4().hex,
        created=int(time.time()),
    )
    return json_response(to_json(answer))


def _models(request: Request) -> dict[str, Model]:
    return {name: each.model for name, each in opened_collections(request).items()}


def _name(model: Model) -> str:
    return public_name(model.id.backbone.name)


def _chosen(models: dict[str, Model], wanted: str | None) -> Model:
    if wanted in models:
        return models[wanted]
    named = [model for model in models.values() if _name(model) == wanted] or [*models.values()]
    if len({model.id.backbone.fingerprint for model in named}) != 1:
        raise InputError(f"Give as `model` one of the collections: {', '.join(models)}.")
    return named[0]
