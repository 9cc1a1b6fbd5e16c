"""Read a request's fields from JSON, a form or the URL."""

from collections.abc import Callable, Iterable
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile

from crosslens.corpus.errors import InputError
from crosslens.corpus.json_text import parse_json
from crosslens.index.validation import Checked, checked
from crosslens.service.body_limits import MAX_BODY_BYTES

_JSON_FIELDS = ("filter", "metadata", "vector")


async def read_body(request: Request, kind: type[Checked]) -> Callable[[], Checked]:
    """A function that parses and checks the body, to be called once and off the event loop.

    Anything but multipart is read as JSON, since `curl -d` labels JSON as a form.
    """
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        # Not `request.body()`, which would keep the bytes beside what they are parsed into.
        unparsed = [b"".join([chunk async for chunk in request.stream()])]
        return lambda: checked(kind, parse_json(unparsed.pop(), "The body"))
    async with request.form(max_files=8, max_part_size=MAX_BODY_BYTES) as form:
        pairs = [
            (name, await value.read() if isinstance(value, UploadFile) else value)
            for name, value in form.multi_items()
        ]
    return lambda: from_pairs(pairs, kind)


def from_pairs(pairs: Iterable[tuple[str, str | bytes]], kind: type[Checked]) -> Checked:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"The field {name!r} is given twice.")
        fields[name] = parse_json(value, name) if name in _JSON_FIELDS else value
    return checked(kind, fields)
