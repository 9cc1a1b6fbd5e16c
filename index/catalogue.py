"""The SQLite catalogue: opening it, and transactions on it."""

import os
import queue
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from crosslens.corpus.errors import BusyError, NotFoundError, StorageError
from crosslens.corpus.records import sentence
from crosslens.corpus.walk import COLLECTION_MARKER
from crosslens.models.identity import ModelId

FORMAT_VERSION = 2
WRITE_WAIT_SECONDS = 30.0
_RESERVE_BYTES = 64 << 10
_NO_ROOM_TO_SHARE = (sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE)

Connection = sqlite3.Connection
_Frozen = tuple[int, int] | None
Kind = Literal["image", "text", "video"]
KINDS: tuple[Kind, ...] = ("image", "text", "video")
MODALITY: dict[Kind, Literal["image", "text"]] = {
    "image": "image",
    "text": "text",
    "video": "image",
}
"""To a model, a video's frame is a picture."""


def scalar(db: Connection, sql: str, *parameters: Any) -> Any:
    """The first value of the first row, or None."""
    row = db.execute(sql, parameters).fetchone()
    return row[0] if row else None


def is_collection(folder: Path) -> bool:
    return (folder / COLLECTION_MARKER).is_file()


def _migrate(db: Connection) -> None:
    """Format 1 reads as it is, and becomes format 2 with its first write."""
    if scalar(db, "PRAGMA user_version") == 1:
        db.execute("ALTER TABLE generations ADD COLUMN gallery_rows INTEGER NOT NULL DEFAULT 0")
        db.execute("CREATE TABLE fingerprints (content INTEGER PRIMARY KEY, bytes BLOB NOT NULL)")
        db.execute("PRAGMA user_version = 2")


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    """Report what the disk or SQLite refuses as a sentence about the collection."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise
    except (sqlite3.DatabaseError, OSError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise BusyError(f"Another process is writing to {folder.name}; try again.") from error
        raise StorageError(f"The collection {folder.name} failed: {sentence(error)}") from error


class Catalogue:
    """Any number of threads and processes may read while one writes."""

    def __init__(self, folder: Path) -> None:
        if not is_collection(folder):
            raise NotFoundError(f"{folder} is not a collection; `crosslens index` makes one.")
        self.name = Path(os.path.abspath(folder)).name  # noqa: PTH100 (a link keeps its own name)
        self.folder = folder.resolve()
        self._idle: queue.LifoQueue[tuple[Connection, _Frozen]] = queue.LifoQueue()
        self.read_only = not os.access(self.folder, os.W_OK)
        self._one_writer = threading.Lock()
        # Even reading needs 32 kB for SQLite's shared memory. On a full disk, this file makes room.
        self._reserve = self.folder / ".reserve"
        with self.connection() as db:
            if not 1 <= (found := scalar(db, "PRAGMA user_version")) <= FORMAT_VERSION:
                raise StorageError(
                    f"{folder} has format version {found}, and this crosslens reads "
                    f"up to version {FORMAT_VERSION}."
                )
            self.uuid: str = scalar(db, "SELECT uuid FROM collection")

    @property
    def model_id(self) -> ModelId:
        """The live model, which a refresh may change at any time."""
        with self.connection() as db:
            recorded = scalar(db, "SELECT model FROM generations WHERE state = 'live'")
        return ModelId.model_validate_json(recorded)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with storage_errors(self.folder):
            db = self._take(frozen := self._frozen())
            try:
                yield db
            finally:
                db.rollback()
                self._idle.put((db, frozen))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A snapshot that later writes do not change."""
        with self.connection() as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing, and on disk when the block ends."""
        self._check_writable()
        with self._one_writer, self.connection() as db:
            db.execute("BEGIN IMMEDIATE")
            _migrate(db)
            yield db
            db.execute("UPDATE collection SET version = version + 1")
            db.commit()
            if not self._reserve.exists():
                with suppress(OSError):
                    self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    @contextmanager
    def lock(self, name: str, wait: float, holder: str) -> Iterator[None]:
        """Exclude other processes from a long job. The system frees the lock if we are killed."""
        self._check_writable()
        lock = FileLock(self.folder / f".{name}.lock")
        with storage_errors(self.folder):
            try:
                lock.acquire(wait)
            except Timeout:
                raise BusyError(f"{holder} is at work on {self.folder}; try again later.") from None
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get_nowait()[0].close()

    def _check_writable(self) -> None:
        if self.read_only:
            raise StorageError(f"The collection {self.folder.name} is read-only here.")

    def _frozen(self) -> _Frozen:
        """The file's state, if it must be read as one that never changes.

        On a read-only volume SQLite cannot make its log, and can use only that of a writer.
        """
        if not self.read_only or (self.folder / f"{COLLECTION_MARKER}-wal").exists():
            return None
        status = (self.folder / COLLECTION_MARKER).stat()
        return status.st_size, status.st_mtime_ns

    def _take(self, frozen: _Frozen) -> Connection:
        with suppress(queue.Empty):
            while True:
                db, opened_on = self._idle.get_nowait()
                if opened_on == frozen:
                    return db
                db.close()
        return self._connect_even_if_full(frozen)

    def _connect_even_if_full(self, frozen: _Frozen) -> Connection:
        try:
            return self._connect(frozen)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in _NO_ROOM_TO_SHARE:
                raise
        self._reserve.unlink(missing_ok=True)
        return self._connect(frozen)

    def _connect(self, frozen: _Frozen) -> Connection:
        mode = "immutable=1" if frozen else "mode=ro" if self.read_only else "mode=rw"
        db = sqlite3.connect(
            f"{(self.folder / COLLECTION_MARKER).as_uri()}?{mode}",
            uri=True,
            timeout=WRITE_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        db.executescript(
            """PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
            PRAGMA mmap_size = 2000000000; PRAGMA journal_size_limit = 67108864;"""
        )
        db.create_function("casefold", 1, lambda value: str(value).casefold(), deterministic=True)
        return db
