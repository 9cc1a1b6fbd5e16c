"""An id, a log line and Prometheus metrics for each request.

They name a request by its route's pattern. Its URL, headers and body can hold queries and keys.
"""

import logging
import re
import time
from http import HTTPMethod
from secrets import token_hex

from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.index.stages import observer
from crosslens.service.lanes import Lane, Lanes
from crosslens.service.logs import request_id
from crosslens.service.problems import as_response

log = logging.getLogger(__name__)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60)
_GIVEN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_UNLOGGED_ROUTES = ("/healthz", "/metrics")


class Metrics:
    def __init__(self, lanes: Lanes) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "crosslens_requests", "Answers.", ["method", "route", "status"], registry=registry
        )
        self.request_seconds, self.stage_seconds = (
            Histogram(
                f"crosslens_{name}_seconds", about, labels, registry=registry, buckets=_BUCKETS
            )
            for name, about, labels in (
                ("request", "From a request's headers to its answer's end.", ["method", "route"]),
                ("stage", "Time in queue, decode, encode and search.", ["route", "stage"]),
            )
        )
        self._jobs = Gauge("crosslens_jobs", "Running and waiting.", ["queue"], registry=registry)
        for lane in lanes:
            self._watch(lane)

    def _watch(self, lane: Lane) -> None:
        self._jobs.labels(lane.name).set_function(lambda: lane.jobs)


class Monitor:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        given = Headers(scope=scope).get("x-request-id", "")
        identity = given if _GIVEN_ID.fullmatch(given) else token_hex(8)
        added = [(b"x-request-id", identity.encode()), (b"x-content-type-options", b"nosniff")]
        stages: list[tuple[str, float]] = []

        async def send_labelled(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *added]
            await send(message)

        named = request_id.set(identity)
        observed = observer.set(lambda name, seconds: stages.append((name, seconds)))
        try:
            await self._app(scope, receive, send_labelled)
        except Exception:
            log.exception("The request failed.")
            if not status:
                failure = HTTPException(500, f"The server failed; see {identity} in its log.")
                await as_response(scope, failure)(scope, receive, send_labelled)
        finally:
            self._record(scope, status, time.perf_counter() - started, stages)
            observer.reset(observed)
            request_id.reset(named)

    def _record(
        self, scope: Scope, status: int, seconds: float, stages: list[tuple[str, float]]
    ) -> None:
        # Clients must not be able to invent labels.
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(method, route).observe(seconds)
        totals: dict[str, float] = {}
        for name, spent in stages:
            self._metrics.stage_seconds.labels(route, name).observe(spent)
            totals[name] = totals.get(name, 0) + spent
        if route in _UNLOGGED_ROUTES and status == 200:
            return
        fields = {
            "method": method,
            "route": route,
            "collection": scope.get("state", {}).get("collection"),
            "status": status,
            "ms": round(1000 * seconds, 1),
            **{f"{name}_ms": round(1000 * spent, 1) for name, spent in totals.items()},
        }
        log.info("request", extra={"fields": fields})
