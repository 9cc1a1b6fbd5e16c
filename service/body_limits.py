"""Bounds on each request's body, chunked or not, and on all unanswered ones together."""

import asyncio

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.corpus.json_text import MAX_JSON_VALUES, count_values
from crosslens.service.access import is_write

MAX_BODY_BYTES = 128 << 20
MAX_HELD_BYTES = 4 * MAX_BODY_BYTES
MAX_PAUSE_SECONDS = 60

_ALWAYS_WELCOME_BYTES = 256 << 10
_BYTES_PER_VALUE = 64


class BodyLimits:
    """A body counts for the memory that it takes once parsed, which can be 30 times its size.

    Writes are counted apart, so that a bulk upload cannot shut out queries by picture.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._held = app, {"reads": 0, "writes": 0}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD", "DELETE"):
            return await self._app(scope, receive, send)
        kind = "writes" if is_write(scope) else "reads"
        length = Headers(scope=scope).get("content-length", "")
        announced = int(length) if length.isdecimal() else 0
        size, values, weight, complete = 0, 0, 0, False

        async def receive_within_limits() -> Message:
            nonlocal size, values, weight, complete
            if complete:
                return await receive()
            _check_size(announced)
            message = await _without_pause(receive)
            chunk, complete = message.get("body", b""), not message.get("more_body")
            size += len(chunk)
            if b"\0" not in chunk:  # With one it is part of a file, and will not be parsed.
                values = min(values + count_values(chunk), MAX_JSON_VALUES)
            _check_size(size)
            before, weight = weight, size + _BYTES_PER_VALUE * values
            self._held[kind] += weight - before
            if self._held[kind] > MAX_HELD_BYTES and weight > _ALWAYS_WELCOME_BYTES:
                raise HTTPException(429, "The server holds too many large requests; try again.")
            return message

        try:
            await self._app(scope, receive_within_limits, send)
        finally:
            self._held[kind] -= weight


async def _without_pause(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(MAX_PAUSE_SECONDS):
            return await receive()
    except TimeoutError:
        raise HTTPException(408, "The body stopped arriving.") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is larger than {MAX_BODY_BYTES >> 20} MiB.")
