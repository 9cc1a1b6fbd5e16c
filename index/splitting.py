"""Split a collection into shards by id. Each is an ordinary collection."""

import re
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from crosslens.corpus.errors import InputError
from crosslens.corpus.shares import shard_of
from crosslens.index import maintenance
from crosslens.index.catalogue import KINDS, Catalogue
from crosslens.index.compaction import compact
from crosslens.index.shard import shard_folder
from crosslens.index.shelf_scope import ShelfScope
from crosslens.index.sources import list_sources
from crosslens.index.views import Views
from crosslens.index.writer import writing
from crosslens.models.files import atomically, remove
from crosslens.models.model import Model

MAX_SHARDS = 1024


def count_shards(parent: Path) -> int:
    """How many there should be, by the names of those that are here."""
    named = (re.fullmatch(r"\d+-of-([1-9]\d*)", path.name) for path in parent.glob("*-of-*"))
    if len(counts := {int(match[1]) for match in named if match}) != 1:
        raise InputError(f"{parent} does not hold one set of shards; `crosslens split` makes one.")
    return counts.pop()


def split(catalogue: Catalogue, model: Callable[[], Model], parent: Path, count: int) -> None:
    if not 1 <= count <= MAX_SHARDS:
        raise InputError(f"The number of shards must lie between 1 and {MAX_SHARDS:,}.")
    if parent.exists():
        raise InputError(f"{parent} already exists; name a new folder for the shards.")
    with atomically(parent) as scratch:
        maintenance.backup(catalogue, whole := scratch / "whole")
        with closing(Catalogue(whole)) as copy, Views(copy).read() as (db, view):
            if any(source.options.shard for source in list_sources(db)):
                raise InputError(f"{catalogue.folder.name} is a shard already.")
            statistics = {kind: ShelfScope(db, view, kind, None).statistics() for kind in KINDS}
        for index in range(count):
            folder = shutil.copytree(whole, scratch / shard_folder(index, count))
            with closing(Catalogue(folder)) as shard:
                _keep_share(shard, index, count)
                compact(shard, model, statistics)
        remove(whole)


def _keep_share(shard: Catalogue, index: int, count: int) -> None:
    """Every shard keeps all tombstones, since a deleted file may be renamed into any."""
    with writing(shard) as writer:
        db = writer.db
        items = db.execute("SELECT number, id FROM items")
        writer.remove(*(number for number, item_id in items if shard_of(item_id, count) != index))
        for source in list_sources(db):
            options = source.options.updated({"shard": f"{index}/{count}"}).model_dump_json()
            db.execute("UPDATE sources SET options = ? WHERE id = ?", [options, source.id])
        db.execute("UPDATE collection SET uuid = ?, last_run = NULL", [uuid4().hex])
