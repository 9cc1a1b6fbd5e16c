"""Rewrite a collection's files without what was deleted."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from crosslens.index.catalogue import Catalogue, Connection, Kind
from crosslens.index.generations import read_generations
from crosslens.index.index_updates import new_index, recall_target, record_index
from crosslens.index.maintenance import replacing_files
from crosslens.index.vectors import VectorFile, integers
from crosslens.index.views import load_view
from crosslens.index.writer import Writer
from crosslens.models.arrays import Vectors
from crosslens.models.model import Model

_ROWS_AT_ONCE = 32_768


def compact(
    catalogue: Catalogue,
    model: Callable[[], Model],
    statistics: dict[Kind, dict[str, Vectors]] | None = None,
) -> int:
    """Rewrite everything without what was deleted, and return the bytes saved. Writes wait.

    `statistics` replace the corpus's own, for a shard that is to search as the whole did.
    """
    before = _size(catalogue.folder)
    with catalogue.lock("refresh", 0, "A refresh"), replacing_files(catalogue):
        with catalogue.write() as db:
            Writer(catalogue, db).sweep()
            _rewrite_vectors(catalogue, db)
            db.execute("DELETE FROM indexes")
            db.execute("DELETE FROM removed_parts")
            db.execute(
                """DELETE FROM field_names
                WHERE NOT EXISTS (SELECT 1 FROM fields WHERE field = field_names.id)"""
            )
            view = load_view(catalogue, db, None)
            for kind, shelf in view.shelves.items():
                if len(shelf.parts):
                    given = (statistics or {}).get(kind)
                    description = new_index(catalogue, view, kind, model, recall_target(db), given)
                    record_index(db, view, kind, description)
        with catalogue.connection() as db:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return max(before - _size(catalogue.folder), 0)


def _rewrite_vectors(catalogue: Catalogue, db: Connection) -> None:
    """Rows keep their order, so a gallery that lags behind its store still holds the first ones."""
    generations = read_generations(db, catalogue.folder).values()
    for store in {each.store for each in generations}:
        select = "SELECT content, row FROM vectors WHERE store = ? ORDER BY row"
        contents, rows = integers(db, select, store).reshape(-1, 2).T
        for old in {file for each in generations if each.store == store for file in each.files}:
            name = f"{old.path.name.partition('-')[0]}-{uuid4().hex[:8]}.f16"
            new = VectorFile(catalogue.folder / name, old.dimension, 0)
            for block in old.stored_blocks(rows[rows < old.rows], _ROWS_AT_ONCE):
                new = new.append(block)
            for update in (
                "UPDATE stores SET file = ?, rows = ? WHERE file = ?",
                "UPDATE generations SET gallery_file = ?, gallery_rows = ? WHERE gallery_file = ?",
            ):
                db.execute(update, [name, new.rows, old.path.name])
        db.executemany(
            "UPDATE vectors SET row = ? WHERE content = ? AND store = ?",
            ((row, content, store) for row, content in enumerate(contents.tolist())),
        )


def _size(folder: Path) -> int:
    total = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
