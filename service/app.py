"""The FastAPI app, and the server that runs it."""

import logging
import socket
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema
from starlette.requests import ClientDisconnect

from crosslens.corpus import errors
from crosslens.corpus.records import sentence
from crosslens.index.collection import Collection
from crosslens.index.items import Batch, ItemContent, MetadataChange
from crosslens.index.query import Query
from crosslens.index.validation import explain
from crosslens.models.settings import Settings, load_settings
from crosslens.service import collection_routes, item_routes, page_routes, search_routes
from crosslens.service.access import Gate, check_safe_to_listen
from crosslens.service.bodies import MAX_BODY_BYTES
from crosslens.service.context import Problem

log = logging.getLogger(__name__)

_STATUSES: dict[type[Exception], int] = {
    errors.CursorExpiredError: 410,
    errors.InputError: 422,
    errors.NotFoundError: 404,
    errors.BusyError: 503,
    errors.StorageError: 507,
    errors.CrosslensError: 503,
    ClientDisconnect: 400,
}


def create_app(collections: Sequence[Collection], settings: Settings | None = None) -> FastAPI:
    settings = settings or load_settings()
    names = [collection.name for collection in collections]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise errors.InputError(f"Two collections are named {repeated[0]!r}; rename one's folder.")
    app: FastAPI = FastAPIOffline(
        title="crosslens",
        version=version("crosslens"),
        summary="Search pictures by words, by picture or by drawing.",
        # The documentation page loads nothing from elsewhere.
        static_url="/docs/static",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=MAX_BODY_BYTES,
        responses={"4XX": {"model": Problem, "description": "One sentence that names the cause."}},
    )
    app.state.collections = dict(zip(names, collections, strict=True))
    app.state.api_key = settings.api_key
    app.add_middleware(Gate, settings=settings)
    for routes in (search_routes, item_routes, collection_routes, page_routes):
        app.include_router(routes.router)
    for error in (*_STATUSES, RequestValidationError):
        app.add_exception_handler(error, _as_sentence)
    _complete_openapi(app)
    return app


def serve(collections: Sequence[Collection], settings: Settings) -> None:
    check_safe_to_listen(settings)
    app = create_app(collections, settings)
    with _bind(settings) as listener:
        for collection in collections:
            collection.warm_up()
        listener.listen()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        address = f"http://{host}:{listener.getsockname()[1]}"
        for collection in collections:
            log.info("Serving %s/v1/collections/%s/search?text=a+cat", address, collection.name)
        # No access log: URLs hold what people search for.
        config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        uvicorn.Server(config).run([listener])


def _bind(settings: Settings) -> socket.socket:
    """Take the port before the models load, so that a taken one is reported at once."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        where = f"{settings.host}, port {settings.port}"
        raise errors.InputError(f"Cannot listen on {where}: {sentence(error)}") from None
    return listener


async def _as_sentence(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": explain(error.errors())}, 422)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    if status >= 500:
        log.error("%s", error)
    return JSONResponse(
        {"detail": str(error)}, status, {"Retry-After": "5"} if status == 503 else None
    )


def _complete_openapi(app: FastAPI) -> None:
    """Add what FastAPI cannot see: the bodies that routes read themselves, and the key."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        _, schemas = models_json_schema(
            [(body, "validation") for body in (Query, ItemContent, MetadataChange, Batch)],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"] |= schemas["$defs"]
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
