"""Fetch a picture that a client names by URL, from the hosts that the operator lists."""

import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from crosslens.corpus.errors import InputError

if TYPE_CHECKING:
    import ssl

    import httpx

MAX_FETCH_BYTES = 64 << 20
FETCH_SECONDS = 10
_MAX_REDIRECTS = 5
_UNCOMPRESSED = {"Accept-Encoding": "identity"}
_USUAL_PORTS = {"http": 80, "https": 443}


def fetch_picture(url: str, hosts: Sequence[str]) -> bytes:
    """Errors do not quote the URL, which may hold a token."""
    import httpx

    deadline = time.monotonic() + FETCH_SECONDS
    try:
        target = httpx.URL(url)
        for _ in range(1 + _MAX_REDIRECTS):
            _check_listed(target, hosts)
            left = max(deadline - time.monotonic(), 0.01)
            # No proxy from the environment, and no cookie from one client's fetch in another's.
            with (
                httpx.Client(verify=_tls(), trust_env=False, timeout=left) as client,
                client.stream("GET", target, headers=_UNCOMPRESSED) as answer,
            ):
                if not answer.next_request:
                    return _content(answer, deadline)
                target = answer.next_request.url
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"The picture could not be fetched ({type(error).__name__}).") from None
    raise InputError(f"The picture's URL redirects more than {_MAX_REDIRECTS} times.")


@cache
def _tls() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()


def _check_listed(url: "httpx.URL", hosts: Sequence[str]) -> None:
    """Judged on the very object that is then requested, so no two parsers can disagree."""
    if url.scheme not in _USUAL_PORTS:
        raise InputError("A picture's URL must start with http:// or https://.")
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = _USUAL_PORTS[url.scheme] if url.port is None else url.port
    if f"{host}:{port}" not in hosts and not (url.port is None and host in hosts):
        raise InputError(
            "The server fetches pictures only from the hosts in CROSSLENS_FETCH_HOSTS; "
            "send the picture itself."
        )


def _content(answer: "httpx.Response", deadline: float) -> bytes:
    if not answer.is_success:
        raise InputError(f"The picture's host answered {answer.status_code}.")
    content = bytearray()
    for chunk in answer.iter_raw():
        content += chunk
        if len(content) > MAX_FETCH_BYTES:
            raise InputError(f"The picture is larger than {MAX_FETCH_BYTES >> 20} MiB.")
        if time.monotonic() > deadline:
            raise InputError(f"The picture took more than {FETCH_SECONDS} seconds to fetch.")
    return bytes(content)
