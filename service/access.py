"""Who is let in: the Host header, the origin of a browser's request, keys and signed links."""

import ipaddress
from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.models.settings import Settings
from crosslens.service.keys import Key, Keys
from crosslens.service.listening import is_loopback
from crosslens.service.paths import route_path
from crosslens.service.problems import as_response

_OPEN_PATHS = ("", "/", "/healthz", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/docs/", "/page/")
# Any other POST counts as a write, so a new route is closed until it is listed here.
_READING_POSTS = ("/knn-service", "/metadata", "/v1/embeddings")
_READING_RESOURCES = ("search", "list")
_NO_EMBEDDING = (b"cross-origin-resource-policy", b"same-origin")


class Gate:
    """Turns a request away before its body is read, or leaves its key in `request.state.key`."""

    def __init__(self, app: ASGIApp, settings: Settings, keys: Keys) -> None:
        self._app, self._settings, self._keys = app, settings, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, path = Request(scope), route_path(scope)
        signature = scope["query_string"] and request.query_params.get("signature")
        signer = self._keys.signer(path, signature) if signature else None
        try:
            request.state.key = self._admitted(request, path, signer)
        except HTTPException as refusal:
            return await as_response(scope, refusal)(scope, receive, send)

        async def send_unembeddable(message: Message) -> None:
            """Over plain HTTP an `<img>` names no origin, so the browser has to do the refusing."""
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], _NO_EMBEDDING]
            await send(message)

        await self._app(scope, receive, send if signer else send_unembeddable)

    def _admitted(self, request: Request, path: str, signer: Key | None) -> Key | None:
        if not self._host_allowed(request.headers.get("host", "")):
            raise HTTPException(
                400, "The Host header is not this server's; list it in CROSSLENS_ALLOWED_HOSTS."
            )
        only_gets = request.method in ("GET", "HEAD")
        if only_gets and (signer or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS)):
            return signer
        if not self._origin_allowed(request):
            raise HTTPException(
                403, "The request comes from another origin; list it in CROSSLENS_ALLOWED_ORIGINS."
            )
        key = self._keys.presented(request.headers.get("authorization", ""))
        if is_write(request.scope) and not (key and key.writes):
            if not self._keys.any_writes:
                raise HTTPException(
                    403, "Writes are off; start the server with CROSSLENS_WRITE_KEY."
                )
            raise HTTPException(403 if key else 401, "Writing needs the write key.")
        if not (key := key or self._keys.public):
            raise HTTPException(
                401, "Send the key as Authorization: Bearer, or use a link that has not expired."
            )
        return key

    def _host_allowed(self, header: str) -> bool:
        """A web page can point its own name at this server, but not an address or localhost."""
        settings = self._settings
        host = header[1:].partition("]")[0] if header[:1] == "[" else header.partition(":")[0]
        if is_loopback(host.lower()) or {host.lower(), "*"} & set(settings.allowed_hosts):
            return True
        if is_loopback(settings.host):
            return False
        with suppress(ValueError):
            return bool(ipaddress.ip_address(host))
        # With a key such a page gains nothing, and we cannot know a service's names.
        return host == settings.host or (settings.reading_needs_key and not settings.allowed_hosts)

    def _origin_allowed(self, request: Request) -> bool:
        """Closed CORS hides answers, but a page could still post forms and time its requests."""
        headers = request.headers
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if {origin, "*"} & set(self._settings.allowed_origins):
            return True
        if site:  # Browsers send it to HTTPS and loopback servers only.
            follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
            return site in ("same-origin", "none") or follows_link
        return origin is None or origin.partition("://")[2] == headers.get("host")


def is_write(scope: Scope) -> bool:
    path = route_path(scope)
    # The part after /v1/collections/{name}/, which an item's id cannot imitate.
    resource = [*path.split("/"), "", "", "", ""][4] if path.startswith("/v1/") else ""
    reads = path in _READING_POSTS or resource in _READING_RESOURCES
    return not (reads or scope["method"] in ("GET", "HEAD", "OPTIONS"))
