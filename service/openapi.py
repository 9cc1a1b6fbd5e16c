"""What FastAPI cannot see by itself: the bodies that routes read themselves, and the key."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

_FILE_FIELDS = ("image", "sketch", "video")
_documented: list[type[BaseModel]] = []


def documented_body(
    schema_of: type[BaseModel], examples: dict[str, Any], with_files: bool = False
) -> dict[str, Any]:
    """The OpenAPI request body of a route that reads it with `read_body`."""
    _documented.append(schema_of)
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


def complete_openapi(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema:
            return app.openapi_schema
        document = generate()
        _, schemas = models_json_schema(
            [(body, "validation") for body in _documented],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"] |= schemas["$defs"]
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
