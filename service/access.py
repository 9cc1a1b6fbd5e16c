"""Who may do what: the Host header, keys, and signed links."""

import base64
import hashlib
import hmac
import ipaddress
import time
from contextlib import suppress

from fastapi.responses import JSONResponse
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from crosslens.corpus.errors import InputError
from crosslens.models.settings import Settings

LINK_SECONDS = 3600

_OPEN_PATHS = ("/healthz", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_safe_to_listen(settings: Settings) -> None:
    if not (is_loopback(settings.host) or settings.api_key or settings.allow_unauthenticated):
        raise InputError(
            f"Listening on {settings.host} would open the pictures to the network: set "
            "CROSSLENS_API_KEY, or pass --allow-unauthenticated."
        )


class Gate:
    """Turns a request away before its body is read. Every route is closed unless listed here."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if not refusal:
            return await self._app(scope, receive, send)
        status, reason = refusal
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        await JSONResponse({"detail": reason}, status, headers)(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        settings, headers = self._settings, Headers(scope=scope)
        if not self._host_allowed(headers.get("host", "")):
            return 400, "The Host header is not this server's; list it in CROSSLENS_ALLOWED_HOSTS."
        key = _presented_key(headers.get("authorization", ""))
        if _matches(key, settings.write_key):
            return None
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        # The part after /v1/collections/{name}/, which an item's id cannot imitate.
        resource = [*path.split("/"), "", "", "", ""][4] if path.startswith("/v1/") else ""
        if scope["method"] not in ("GET", "HEAD", "OPTIONS") and resource != "search":
            if not settings.write_key:
                return 403, "Writes are off; start the server with CROSSLENS_WRITE_KEY."
            return 403 if _matches(key, settings.api_key) else 401, "Writing needs the write key."
        is_open = path in _OPEN_PATHS or path == "/" or path.startswith(("/docs/", "/page/"))
        if not settings.api_key or is_open or _matches(key, settings.api_key):
            return None
        if resource == "thumbnails":
            signature = scope["query_string"].partition(b"signature=")[2].decode(errors="replace")
            if _is_signed(settings.api_key, path, signature):
                return None
        return 401, "Send the key as Authorization: Bearer, or use a link that has not expired."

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
        return host == settings.host or bool(settings.api_key and not settings.allowed_hosts)


def sign(key: SecretStr, path: str) -> str:
    """Valid for one to two hours. Links stay the same within an hour, so browsers can cache."""
    return _signature(key, path, (int(time.time()) // LINK_SECONDS + 2) * LINK_SECONDS)


def _signature(key: SecretStr, path: str, expires: int) -> str:
    message = f"{expires} {path}".encode(errors="replace")
    digest = hmac.new(key.get_secret_value().encode(), message, hashlib.sha256).hexdigest()
    return f"{expires}.{digest[:32]}"


def _is_signed(key: SecretStr, path: str, signature: str) -> bool:
    with suppress(ValueError):
        expires = int(signature.partition(".")[0])
        expected = _signature(key, path, expires)
        return expires > time.time() and hmac.compare_digest(signature.encode(), expected.encode())
    return False


def _presented_key(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _matches(presented: bytes, key: SecretStr | None) -> bool:
    return key is not None and hmac.compare_digest(presented, key.get_secret_value().encode())
