"""Make a new, empty collection."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from crosslens.corpus.errors import InputError
from crosslens.corpus.walk import COLLECTION_MARKER
from crosslens.index.catalogue import FORMAT_VERSION, is_collection, storage_errors
from crosslens.index.generations import add_generation
from crosslens.models.files import atomically
from crosslens.models.model import Model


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
        add_generation(db, file.parent, model, "live")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        db.execute("PRAGMA journal_mode = WAL")
