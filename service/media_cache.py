"""Files made from originals, kept so that each is made once."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from crosslens.corpus.errors import StorageError
from crosslens.corpus.records import sentence

GRACE_SECONDS = 5
"""A file that was just handed out has yet to be opened, and is kept even beyond the bound."""


@dataclass
class Copy:
    path: Path
    media_type: str
    size: int
    used: float


class MediaCache:
    """A private folder that goes when the process ends. The least recently used files go first."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._copies: OrderedDict[str, Copy] = OrderedDict()
        self._listing = threading.Lock()
        self._making = [threading.Lock() for _ in range(64)]

    def find(self, key: str) -> Copy | None:
        with self._listing:
            if not (copy := self._copies.pop(key, None)):
                return None
            if not copy.path.exists():  # Systems clean their temporary folders.
                self._bytes -= copy.size
                return None
            self._copies[key], copy.used = copy, time.monotonic()
            return copy

    def make(self, key: str, write: Callable[[Path], str]) -> Copy:
        """`write` returns the media type. Of callers with one key, only the first writes."""
        with self._making[hash(key) % len(self._making)]:
            try:
                return self.find(key) or self._keep(key, self._written(write))
            except OSError as error:
                raise StorageError(f"The temporary folder failed: {sentence(error)}") from error

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="crosslens-", ignore_cleanup_errors=True)

    def _written(self, write: Callable[[Path], str]) -> Copy:
        with self._listing:
            path = Path(self._folder.name, uuid4().hex)
        path.parent.mkdir(0o700, exist_ok=True)
        try:
            return Copy(path, write(path), path.stat().st_size, time.monotonic())
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def _keep(self, key: str, copy: Copy) -> Copy:
        with self._listing:
            self._copies[key] = copy
            self._bytes += copy.size
            evicted = []
            for old_key, old in self._copies.items():
                if self._bytes <= self._max_bytes or copy.used - old.used <= GRACE_SECONDS:
                    break
                self._bytes -= old.size
                evicted.append(old_key)
            paths = [self._copies.pop(each).path for each in evicted]
        for path in paths:
            path.unlink(missing_ok=True)
        return copy
