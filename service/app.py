"""The FastAPI app: its routes, and what a request passes on the way to them."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from crosslens.corpus.errors import InputError
from crosslens.index.served import Served
from crosslens.models.settings import Settings, load_settings
from crosslens.service import (
    clip_retrieval_routes,
    collection_routes,
    item_routes,
    media_routes,
    openai_routes,
    page_routes,
    problems,
    search_routes,
    status_routes,
)
from crosslens.service.access import Gate
from crosslens.service.body_limits import BodyLimits
from crosslens.service.context import Service
from crosslens.service.keys import Keys
from crosslens.service.monitoring import Monitor
from crosslens.service.openapi import complete_openapi
from crosslens.service.paths import Prefix

_ROUTES = (
    search_routes,
    media_routes,
    item_routes,
    collection_routes,
    status_routes,
    clip_retrieval_routes,
    openai_routes,
    page_routes,
)


def create_app(collections: Sequence[Served], settings: Settings | None = None) -> FastAPI:
    names = [collection.name for collection in collections]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two collections are named {repeated[0]!r}; rename one's folder.")
    service = Service(dict(zip(names, collections, strict=True)), settings or load_settings())
    problem = {"model": problems.Problem, "description": "One sentence that names the cause."}
    app: FastAPI = FastAPIOffline(
        title="crosslens",
        version=version("crosslens"),
        summary="Search pictures by words, by picture or by drawing.",
        # The documentation page loads nothing from elsewhere.
        static_url="/docs/static",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={"4XX": problem},
        exception_handlers=dict.fromkeys(problems.HANDLED, problems.handle),
        middleware=_middleware(service),
    )
    app.state.service = service
    for routes in _ROUTES:
        app.include_router(routes.router)
    complete_openapi(app)
    return app


def _middleware(service: Service) -> list[Middleware]:
    """From the outside in."""
    settings = service.settings
    # Unknown to other origins' pages, and the same after a restart and on every replica.
    public_secret = " ".join(sorted(each.uuid for each in service.collections.values()))
    cors = Middleware(
        CORSMiddleware,
        allow_origins=settings.allowed_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Retry-After", "X-Request-ID"],
    )
    return [
        Middleware(Prefix, settings.root_path),
        Middleware(Monitor, service.metrics),
        *([cors] if settings.allowed_origins else []),
        Middleware(Gate, settings, Keys(settings, service.collections, public_secret)),
        Middleware(BodyLimits),
    ]
