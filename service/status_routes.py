"""How the server is doing."""

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from crosslens.service.context import service_of

router = APIRouter()


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The server listens only once its models are warm, so any answer means full speed."""
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """For Prometheus. They cover every collection, so the key must too."""
    if request.state.key.collection is not None:
        raise HTTPException(403, "Metrics need a key for every collection.")
    text = generate_latest(service_of(request).metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
