"""The server's log: a JSON object a line, on standard error."""

import json
import logging
import os
import queue
import threading
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonLines(logging.Handler):
    """Writes from a thread, and drops lines rather than stall the server when nobody reads them."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(10_000)
        self._writer = threading.Thread(target=self._write, name="crosslens-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "request_id": request_id.get(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Without the exception's message, which may quote a query.
            frames = "".join(traceback.format_tb(error.__traceback__))
            entry["error"] = f"Traceback:\n{frames}{type(error).__name__}"
        with suppress(queue.Full):
            self._lines.put_nowait(json.dumps(entry) + "\n")

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(1)

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            with suppress(OSError):  # Not sys.stderr, whose lock this thread could hold at exit.
                os.write(2, line.encode())


def log_as_json() -> None:
    """Take over every logger of the process, and warnings too."""
    logging.getLogger().handlers = [JsonLines()]
    ours = logging.getLogger("crosslens")
    ours.handlers, ours.propagate = [], True
    logging.captureWarnings(True)
