"""Read a request's fields from JSON, from a form with files, or from the URL."""

from collections.abc import Iterable
from typing import Any

from fastapi import Request
from pydantic import BaseModel
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from crosslens.corpus.errors import InputError

MAX_BODY_BYTES = 128 << 20

_JSON_FIELDS = ("filter", "metadata", "vector")
_FILE_FIELDS = ("image", "sketch")


async def read_fields(request: Request) -> Any:
    """Anything but multipart is read as JSON, since `curl -d` labels JSON as a form."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return parse_json(await request.body(), "The body")
    async with request.form(max_part_size=MAX_BODY_BYTES) as form:
        return from_pairs(
            [
                (name, await value.read() if isinstance(value, UploadFile) else value)
                for name, value in form.multi_items()
            ]
        )


def from_pairs(pairs: Iterable[tuple[str, str | bytes]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"The field {name!r} is given twice.")
        fields[name] = parse_json(value, name) if name in _JSON_FIELDS else value
    return fields


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None


def documented_body(
    schema_of: type[BaseModel], examples: dict[str, Any], with_files: bool = True
) -> dict[str, Any]:
    """The OpenAPI request body of a route that reads it with `read_fields`."""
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
