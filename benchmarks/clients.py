"""A server to measure, and a client that is light enough not to be what is measured."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import CROSSLENS

_KEY = "benchmark"
_IDLE_SECONDS = 3  # The server closes a connection after five.


@contextmanager
def serving(collection: Path, *options: str) -> Iterator[tuple[psutil.Process, int]]:
    """The process and its port. It checks keys and logs to a file, as in production."""
    log, keys = collection.with_suffix(".log"), {"CROSSLENS_KEYS": f"write:*:{_KEY}"}
    command = [*CROSSLENS, "serve", str(collection), "--port", "0", *options]
    with log.open("w") as file, psutil.Popen(command, stderr=file, env=os.environ | keys) as server:
        try:
            while not (address := re.search(r"http://[\d.]+:(\d+)/", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield server, int(address[1])
        finally:
            server.terminate()


class Client:
    """One connection, for one thread."""

    def __init__(self, port: int) -> None:
        self._connection, self._used = HTTPConnection("127.0.0.1", port, timeout=600), 0.0

    def send(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        self._start(method, path, body)
        response = self._connection.getresponse()
        content, self._used = response.read(), time.monotonic()
        return response.status, content

    def ask(self, path: str, body: Any = None) -> bytes:
        status, content = self.send("GET" if body is None else "POST", path, body)
        assert status == 200, content
        return content

    def abandon(self, method: str, path: str, body: Any) -> None:
        self._start(method, path, body)
        self._connection.close()

    def _start(self, method: str, path: str, body: Any) -> None:
        if time.monotonic() - self._used > _IDLE_SECONDS:
            self._connection.close()
        content = None if body is None else json.dumps(body).encode()
        self._connection.request(method, path, content, {"Authorization": f"Bearer {_KEY}"})
