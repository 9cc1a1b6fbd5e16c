"""The SQLite catalogue: creating it, opening it, and transactions on it."""

import queue
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from crosslens.corpus.errors import BusyError, InputError, NotFoundError, StorageError
from crosslens.corpus.records import sentence
from crosslens.corpus.walk import COLLECTION_MARKER
from crosslens.index.vectors import Integers, VectorFile
from crosslens.models.files import atomically
from crosslens.models.model import Model, ModelId

FORMAT_VERSION = 1
WRITE_WAIT_SECONDS = 30.0
_RESERVE_BYTES = 64 << 10
_NO_ROOM_TO_SHARE = (sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE)

Connection = sqlite3.Connection
Kind = Literal["image", "text"]
KINDS: tuple[Kind, ...] = ("image", "text")


@dataclass(frozen=True)
class Generation:
    id: int
    store: int
    backbone: VectorFile
    gallery: VectorFile


def scalar(db: Connection, sql: str, *parameters: Any) -> Any:
    """The first value of the first row, or None."""
    row = db.execute(sql, parameters).fetchone()
    return row[0] if row else None


def integers(db: Connection, sql: str, *parameters: Any) -> Integers:
    """Every value of every row, as one array."""
    return np.fromiter(chain.from_iterable(db.execute(sql, parameters)), np.int64)


def is_collection(folder: Path) -> bool:
    return (folder / COLLECTION_MARKER).is_file()


def check_can_create(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a collection's folder.")
    ours = (".", "lost+found", "bundle-", COLLECTION_MARKER)
    if folder.exists() and not all(path.name.startswith(ours) for path in folder.iterdir()):
        raise InputError(f"{folder} is neither a collection nor empty; name a new folder.")


def create_catalogue(folder: Path, model: Model) -> None:
    """Make an empty collection, unless another process just has."""
    with storage_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".create.lock"):
            if is_collection(folder):
                return
            model.keep_copy(folder)
            with atomically(folder / COLLECTION_MARKER) as scratch:
                _write_schema(scratch, model)


def _write_schema(file: Path, model: Model) -> None:
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")  # The finished file is flushed as a whole.
        db.executescript((files("crosslens.index") / "schema.sql").read_text("utf-8"))
        db.execute("INSERT INTO collection (uuid) VALUES (?)", [uuid4().hex])
        db.execute(
            "INSERT INTO stores VALUES (1, 'vectors-0.f16', ?, 0)", [model.backbone.dimension]
        )
        gallery = "gallery-0.f16" if model.bundle else "vectors-0.f16"
        db.execute(
            "INSERT INTO generations VALUES (1, 'live', ?, 1, ?, ?)",
            [model.id.model_dump_json(), gallery, model.dimension],
        )
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        db.execute("PRAGMA journal_mode = WAL")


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
        self.folder = folder.resolve()
        self._idle: queue.LifoQueue[Connection] = queue.LifoQueue()
        self._one_writer = threading.Lock()
        # Even reading needs 32 kB for SQLite's shared memory. On a full disk, this file makes room.
        self._reserve = self.folder / ".reserve"
        with self.connection() as db:
            if (found := scalar(db, "PRAGMA user_version")) != FORMAT_VERSION:
                raise StorageError(
                    f"{folder} has format version {found}, and this crosslens reads "
                    f"version {FORMAT_VERSION}."
                )
            self.uuid: str = scalar(db, "SELECT uuid FROM collection")
            recorded = scalar(db, "SELECT model FROM generations WHERE state = 'live'")
            self.model_id = ModelId.model_validate_json(recorded)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with storage_errors(self.folder):
            try:
                db = self._idle.get_nowait()
            except queue.Empty:
                db = self._connect_even_if_full()
            try:
                yield db
            finally:
                db.rollback()
                self._idle.put(db)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A snapshot that later writes do not change."""
        with self.connection() as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing, and on disk when the block ends."""
        with self._one_writer, self.connection() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("UPDATE collection SET version = version + 1")
            db.commit()
            if not self._reserve.exists():
                with suppress(OSError):
                    self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    @contextmanager
    def lock(self, name: str, wait: float, holder: str) -> Iterator[None]:
        """Exclude other processes from a long job. The system frees the lock if we are killed."""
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

    def generation(self, db: Connection) -> Generation:
        number, store, file, dimension, gallery_file, gallery_dimension, rows = db.execute(
            """SELECT generations.id, store, file, dimension, gallery_file, gallery_dimension, rows
            FROM generations JOIN stores ON stores.id = store WHERE state = 'live'"""
        ).fetchone()
        backbone = VectorFile(self.folder / file, dimension, rows)
        gallery = VectorFile(self.folder / gallery_file, gallery_dimension, rows)
        return Generation(number, store, backbone, gallery)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get_nowait().close()

    def _connect_even_if_full(self) -> Connection:
        try:
            return self._connect()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode not in _NO_ROOM_TO_SHARE:
                raise
        self._reserve.unlink(missing_ok=True)
        return self._connect()

    def _connect(self) -> Connection:
        db = sqlite3.connect(
            f"{(self.folder / COLLECTION_MARKER).as_uri()}?mode=rw",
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
