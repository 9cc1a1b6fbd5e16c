"""The search page's own files, which hold no data and need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).with_name("page"), check_dir=False)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; object-src 'none';"
    " base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    # The page's address holds the query.
    "Referrer-Policy": "no-referrer",
    # Browsers ask each time, so that an upgrade never mixes old files with new.
    "Cache-Control": "no-cache",
}


@router.get("/")
async def home(request: Request) -> Response:
    return await page_file(request, "index.html")


@router.get("/page/{file:path}")
async def page_file(request: Request, file: str) -> Response:
    response = await _FILES.get_response(file, request.scope)
    response.headers.update(_HEADERS)
    return response
