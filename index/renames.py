"""An item, with its edits, or a deletion, goes wherever its picture went.

Names here are the source's own, without its id prefix.
"""

import json
from collections import defaultdict
from collections.abc import Collection

from crosslens.corpus.locations import read_each
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue, Connection, scalar
from crosslens.index.contents import PICTURE_OF_ITEM, picture_hash
from crosslens.index.sources import Source
from crosslens.index.writer import Writer

Hashes = dict[str, bytes | None]
"""By name. None for a file that cannot be read."""

_NEW_PICTURE = b"unlike any stored hash"


def stored_hash(db: Connection, source: Source, name: str) -> bytes | None:
    """The picture last seen under this name, whether its item lives or was deleted."""
    select = f"""SELECT hash FROM tombstones WHERE id = ?1 AND source = ?2 UNION ALL
        SELECT hash FROM items {PICTURE_OF_ITEM} WHERE items.id = ?1 AND source = ?2"""
    return scalar(db, select, source.prefix + name, source.id)


def hash_candidates(
    catalogue: Catalogue, source: Source, records: list[Record], items: list[str], any_grave: bool
) -> Hashes:
    """Only a file of an item's size can be that item's picture, so only those are read.

    A deleted item's size is not kept, so where one is in doubt, every file is read.
    """
    select = f"""SELECT DISTINCT json_extract(facts, '$.size_bytes') FROM json_each(?) AS wanted
        JOIN items ON items.id = wanted.value {PICTURE_OF_ITEM}"""
    with catalogue.read() as db:
        ids = json.dumps([source.prefix + name for name in items])
        sizes = {None, *(size for (size,) in db.execute(select, [ids]))}
    unsure = [record for record in records if any_grave or record.size in sizes]
    for record, key in zip(unsure, read_each(picture_hash, unsure, source.location), strict=True):
        record.hash = key
    return {each.id: _NEW_PICTURE for each in records} | {each.id: each.hash for each in unsure}


def find_moves(
    db: Connection, source: Source, in_doubt: list[str], present: Collection[str], hashes: Hashes
) -> dict[str, str]:
    """Old names to new. Equal pictures keep their order, as in a folder that was renamed.

    Where fewer copies remain than there were, they go to the first of `in_doubt`.
    """
    before = {name: stored_hash(db, source, name) for name in in_doubt}
    left: dict[bytes | None, list[str]] = defaultdict(list)
    for name, old in before.items():
        if old and (name not in present or hashes.get(name) not in (old, None)):
            left[old].append(name)
    is_foreign = "SELECT 1 FROM items WHERE id = ? AND source IS NOT ?"
    arrived: dict[bytes | None, list[str]] = defaultdict(list)
    for name, new in hashes.items():
        is_elsewhere = new in left and new != before.get(name)
        if is_elsewhere and not scalar(db, is_foreign, source.prefix + name, source.id):
            arrived[new].append(name)
    moves: dict[str, str] = {}
    for key, names in arrived.items():
        moves.update(zip(sorted(left[key][: len(names)]), names, strict=False))
    return moves


def apply_moves(writer: Writer, source: Source, moves: dict[str, str]) -> None:
    """All at once, since files may have swapped or shifted names."""
    db, ids = writer.db, {source.prefix + old: source.prefix + new for old, new in moves.items()}

    def rename(pairs: list[tuple[str, str]]) -> None:
        for table in ("items", "tombstones"):
            update = f"UPDATE {table} SET id = ? WHERE id = ? AND source = ?"
            db.executemany(update, [(new, old, source.id) for old, new in pairs])

    rename([(old, f"\0{new}") for old, new in ids.items()])  # Out of each other's way first.
    writer.remove(*(item.number for item in map(writer.find, ids.values()) if item))
    db.executemany("DELETE FROM tombstones WHERE id = ?", [(new,) for new in ids.values()])
    rename([(f"\0{new}", new) for new in ids.values()])
