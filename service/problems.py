"""Every error as a status and one sentence."""

import logging

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from crosslens.corpus import errors
from crosslens.index.validation import explain
from crosslens.service.paths import route_path

log = logging.getLogger(__name__)

_STATUSES: dict[type[Exception], int] = {
    errors.CursorExpiredError: 410,
    errors.InputError: 422,
    errors.NotFoundError: 404,
    errors.BusyError: 503,
    errors.StorageError: 507,
    errors.CrosslensError: 503,
    ClientDisconnect: 499,  # Only the log sees it.
}
HANDLED = (*_STATUSES, RequestValidationError, HTTPException)

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},  # Basic would make browsers show their own dialog.
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}
# The router's own errors are two words long.
_UNROUTED = {404: "There is no such route", 405: "This route takes another method"}
_LONGEST_SENTENCE = 4000
_OPENAI_PATHS = ("/v1/embeddings", "/v1/models")


class Problem(BaseModel):
    detail: str


async def handle(request: Request, error: Exception) -> JSONResponse:
    return as_response(request.scope, error)


def as_response(scope: Scope, error: Exception) -> JSONResponse:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        status, sentence, headers = error.status_code, error.detail, dict(error.headers or {})
        if status in _UNROUTED:
            sentence = f"{_UNROUTED[status]}; {scope['root_path']}/docs lists the routes."
    elif isinstance(error, RequestValidationError):
        status, sentence = 422, explain(error.errors())
    else:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        sentence = str(error)
        if status >= 500:
            log.error("%s", error)
    sentence = sentence[:_LONGEST_SENTENCE]  # It may quote its input.
    headers |= _HEADERS.get(status, {})
    if route_path(scope) not in _OPENAI_PATHS:
        return JSONResponse({"detail": sentence}, status, headers)
    status = 400 if status == 422 else status
    kind = "server_error" if status >= 500 else "invalid_request_error"
    problem = {"message": sentence, "type": kind, "param": None, "code": status}
    return JSONResponse({"error": problem}, status, headers)
