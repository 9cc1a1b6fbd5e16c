"""Take in a request's body within limits, and read its fields from JSON, a form or the URL."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastapi import HTTPException, Request
from pydantic import BaseModel
from starlette.datastructures import Headers, UploadFile
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.corpus.errors import InputError
from crosslens.corpus.json_text import parse_json
from crosslens.service.access import is_write

MAX_BODY_BYTES = 128 << 20
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
MAX_PAUSE_SECONDS = 60

_ALWAYS_WELCOME_BYTES = 256 << 10
_JSON_FIELDS = ("filter", "metadata", "vector")
_FILE_FIELDS = ("image", "sketch", "video")


class BodyLimits:
    """Bounds each body, chunked or not, and all the bodies of unanswered requests together.

    Writes are counted apart, so that a bulk upload cannot shut out queries by picture.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._held = app, {"reads": 0, "writes": 0}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        kind = "writes" if is_write(scope) else "reads"
        length = Headers(scope=scope).get("content-length", "")
        announced, received, complete = int(length) if length.isdecimal() else 0, 0, False

        async def receive_within_limits() -> Message:
            nonlocal received, complete
            if complete or scope["method"] in ("GET", "HEAD", "DELETE"):
                return await receive()
            _check_size(announced)
            try:
                async with asyncio.timeout(MAX_PAUSE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The body stopped arriving.") from None
            size, complete = len(message.get("body", b"")), not message.get("more_body")
            received += size
            self._held[kind] += size
            _check_size(received)
            if self._held[kind] > MAX_HELD_BYTES and received > _ALWAYS_WELCOME_BYTES:
                raise HTTPException(429, "The server holds too many large requests; try again.")
            return message

        try:
            await self._app(scope, receive_within_limits, send)
        finally:
            self._held[kind] -= received


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is larger than {MAX_BODY_BYTES >> 20} MiB.")


async def read_body(request: Request) -> Callable[[], Any]:
    """A function that parses the fields, to be called off the event loop.

    Anything but multipart is read as JSON, since `curl -d` labels JSON as a form.
    """
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return partial(parse_json, await request.body(), "The body")
    async with request.form(max_files=8, max_part_size=MAX_BODY_BYTES) as form:
        pairs = [
            (name, await value.read() if isinstance(value, UploadFile) else value)
            for name, value in form.multi_items()
        ]
    return partial(from_pairs, pairs)


def from_pairs(pairs: Iterable[tuple[str, str | bytes]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"The field {name!r} is given twice.")
        fields[name] = parse_json(value, name) if name in _JSON_FIELDS else value
    return fields


DOCUMENTED: list[type[BaseModel]] = []
"""The bodies that routes read themselves, which FastAPI cannot see."""


def documented_body(
    schema_of: type[BaseModel], examples: dict[str, Any], with_files: bool = False
) -> dict[str, Any]:
    """The OpenAPI request body of a route that reads it with `read_body`."""
    DOCUMENTED.append(schema_of)
    reference = {"$ref": f"#/components/schemas/{schema_of.__name__}"}
    named = {name: {"value": value} for name, value in examples.items()}
    content: dict[str, Any] = {"application/json": {"schema": reference, "examples": named}}
    if with_files:
        fields = {
            name: {"type": "string"} | ({"format": "binary"} if name in _FILE_FIELDS else {})
            for name in schema_of.model_fields
        }
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": fields}}
    return {"requestBody": {"required": True, "content": content}}
