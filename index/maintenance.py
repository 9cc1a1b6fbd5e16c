"""Which files make up a collection: copying them as a backup, and clearing away the others."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from crosslens.corpus.errors import InputError
from crosslens.corpus.walk import COLLECTION_MARKER
from crosslens.index.catalogue import Catalogue, Connection, storage_errors
from crosslens.index.generations import read_generations
from crosslens.index.index_descriptions import index_descriptions
from crosslens.models.files import atomically, remove

_OUR_FILES = (
    "index-*",
    "vectors-*.f16",
    "gallery-*.f16",
    f"bundle-{'[0-9a-f]' * 12}",
    ".index-*.partial",
    ".bundle-*.partial",
)


def backup(catalogue: Catalogue, destination: Path) -> None:
    """Copy one moment of a live collection. The copy is a collection like any other."""
    if destination.exists():
        raise InputError(f"{destination} already exists; name a new folder for the backup.")
    with replacing_files(catalogue), catalogue.read() as db, atomically(destination) as copy:
        copy.mkdir()
        # This first read fixes the moment.
        generations = read_generations(db, catalogue.folder).values()
        with closing(sqlite3.connect(copy / COLLECTION_MARKER)) as target:
            db.backup(target)
        needed = {file.path for each in generations for file in each.files if file.rows}
        for path in _files_in_use(catalogue, db):
            if path.is_dir():
                shutil.copytree(path, copy / path.name)
            elif path in needed or path.exists():  # A lost index file is rebuilt.
                shutil.copyfile(path, copy / path.name)


@contextmanager
def replacing_files(catalogue: Catalogue) -> Iterator[None]:
    """Only the holder of this lock makes or deletes files, so what it finds unused is litter."""
    with catalogue.lock("files", -1, "Maintenance"), storage_errors(catalogue.folder):
        try:
            yield
        finally:
            with catalogue.read() as db:
                used = _files_in_use(catalogue, db)
            for pattern in _OUR_FILES:
                for path in set(catalogue.folder.glob(pattern)) - used:
                    remove(path)


def _files_in_use(catalogue: Catalogue, db: Connection) -> set[Path]:
    used: set[Path] = set()
    for generation in read_generations(db, catalogue.folder).values():
        used.update(file.path for file in generation.files)
        for description in index_descriptions(db, generation.id).values():
            used.update(description.paths(catalogue.folder))
        if bundle := generation.model.bundle:
            used.add(bundle.copy_in(catalogue.folder))
    return used
