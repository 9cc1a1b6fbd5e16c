"""Run the app in uvicorn until a signal says to stop."""

import logging
import signal
import socket
import sys
from collections.abc import Iterable, Sequence

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence
from crosslens.index.collection import Collection
from crosslens.models.settings import Settings
from crosslens.service.access import check_safe_to_listen
from crosslens.service.app import create_app
from crosslens.service.logs import log_as_json

log = logging.getLogger(__name__)

DRAIN_SECONDS = 60
MAX_HEADER_BYTES = 1 << 20


class _BoundedHeaders(HttpToolsProtocol):
    """httptools keeps headers of any size, before any key is checked. h11 does not, but is slow."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)


def serve(collections: Sequence[Collection], settings: Settings) -> None:
    check_safe_to_listen(settings)
    config = uvicorn.Config(
        create_app(collections, settings),
        http=_BoundedHeaders,
        ws="none",
        access_log=False,  # URLs hold what people search for.
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    with bind(settings) as listener:
        for collection in collections:
            collection.warm_up()
        listener.listen()
        # uvicorn drains, and then raises the signal again.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        announce([each.name for each in collections], settings, listener.getsockname()[1])
        log_as_json()
        uvicorn.Server(config).run([listener])


def announce(names: Iterable[str], settings: Settings, port: int) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("Serving %s at http://%s:%d%s/", ", ".join(names), host, port, settings.root_path)


def bind(settings: Settings) -> socket.socket:
    """Take the port before the models load, so that a taken one is reported at once."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        where = f"{settings.host}, port {settings.port}"
        raise InputError(f"Cannot listen on {where}: {sentence(error)}") from None
    return listener
