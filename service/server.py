"""Run the app in uvicorn until a signal says to stop."""

import signal
import socket
import sys
from collections.abc import Sequence

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from crosslens.index.collection import Collection
from crosslens.models.settings import Settings
from crosslens.service.app import create_app
from crosslens.service.listening import announce, listen
from crosslens.service.logs import log_as_json

DRAIN_SECONDS = 60
MAX_HEADER_BYTES = 1 << 20


class _BoundedHeaders(HttpToolsProtocol):
    """httptools keeps headers of any size, before any key is checked. h11 does not, but is slow."""

    _header_bytes = 0

    def data_received(self, data: bytes | memoryview) -> None:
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


def serve(collections: Sequence[Collection], settings: Settings, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(collections, settings),
        http=_BoundedHeaders,
        ws="none",
        access_log=False,  # URLs hold what people search for.
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    for collection in collections:
        collection.warm_up()
    listen(listener, settings)
    # uvicorn drains, and then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    announce([each.name for each in collections], settings, listener.getsockname()[1])
    log_as_json()
    uvicorn.Server(config).run([listener])
