"""Compare a source with the catalogue: what is new, changed, renamed or gone."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from crosslens.corpus.locations import read_each
from crosslens.corpus.records import Findings, Record
from crosslens.index.catalogue import Catalogue, Connection, scalar
from crosslens.index.contents import picture_hash
from crosslens.index.removals import is_unreadable
from crosslens.index.sources import Source
from crosslens.index.writer import Writer, writing

_NEW_PICTURE = b"unlike any stored hash"


@dataclass
class Plan:
    """Names are the source's own, without its id prefix."""

    known: int
    present: set[str] = field(default_factory=set)
    """Those of other shards too."""
    missing: set[str] = field(default_factory=set)
    renamed: set[str] = field(default_factory=set)
    work: list[Record] = field(default_factory=list)
    unchanged: int = 0
    buried: int = 0


def stamp_of(record: Record, source: Source) -> bytes:
    said = [record.stamp, record.texts, record.metadata, record.annotations_unknown]
    return hashlib.blake2b(repr([*said, source.options.gps]).encode(), digest_size=12).digest()


def make_plan(
    catalogue: Catalogue, source: Source, records: Iterable[Record], findings: Findings
) -> Plan:
    """Renames are applied here, all at once, since files may have swapped or shifted names."""
    with catalogue.read() as db:
        items, graves = (_stamps(db, table, source) for table in ("items", "tombstones"))
    plan = Plan(known=len(items))
    for record in records:
        plan.present.add(record.id)
        if not source.takes(record.id):
            continue
        is_buried = record.id in graves
        stamps = graves if is_buried else items
        if stamps.get(record.id) != stamp_of(record, source):
            plan.work.append(record)
            continue
        del stamps[record.id]
        plan.buried += is_buried
        plan.unchanged += not is_buried
    # What remains in `items` and `graves` has a changed file, or none.
    plan.missing = {name for name in items if name not in plan.present or not source.takes(name)}
    newly_gone = [name for name, stamp in graves.items() if stamp and name not in plan.present]
    if newly_gone or (plan.work and (items or graves)):
        doubtful = [name for name in [*items, *graves] if not is_unreadable(name, findings)]
        hashes = _hashes(catalogue, source, plan.work, doubtful, bool(graves))
        with writing(catalogue) as writer:
            _follow_renames(writer, source, plan, sorted(doubtful), hashes)
            _tend_graves(writer.db, source, plan, hashes)
    return plan


def _hashes(
    catalogue: Catalogue, source: Source, work: list[Record], doubtful: list[str], any_deleted: bool
) -> dict[str, bytes | None]:
    """Only a file of a doubtful item's size can be that item's picture, so only those are read.

    A deleted item's size is not kept, so where one is in doubt, every file is read.
    """
    select = """SELECT json_extract(facts, '$.size_bytes') FROM json_each(?) AS wanted
        JOIN items ON items.id = wanted.value JOIN parts ON item = number
        JOIN contents ON contents.id = content WHERE kind != 'text' AND position = 0"""
    with catalogue.read() as db:
        ids = json.dumps([source.prefix + name for name in doubtful])
        sizes = {None, *(size for (size,) in db.execute(select, [ids]))}
    unsure = [record for record in work if any_deleted or record.size in sizes]
    for record, key in zip(unsure, read_each(picture_hash, unsure, source.location), strict=True):
        record.hash = key
    return {record.id: _NEW_PICTURE for record in work} | {each.id: each.hash for each in unsure}


def _stamps(db: Connection, table: str, source: Source) -> dict[str, bytes | None]:
    select = f"SELECT substr(id, ?), stamp FROM {table} WHERE source = ?"
    return dict(db.execute(select, [len(source.prefix) + 1, source.id]))


def stored_hash(db: Connection, source: Source, name: str) -> bytes | None:
    """The picture last seen under this name, whether its item lives or was deleted."""
    return scalar(
        db,
        """SELECT hash FROM tombstones WHERE id = ?1 AND source = ?2 UNION ALL
        SELECT hash FROM items JOIN parts ON item = number JOIN contents ON contents.id = content
        WHERE items.id = ?1 AND source = ?2 AND kind != 'text' AND position = 0""",
        source.prefix + name,
        source.id,
    )


def _follow_renames(
    writer: Writer, source: Source, plan: Plan, doubtful: list[str], hashes: dict[str, bytes | None]
) -> None:
    """An item, with its edits, or a deletion, goes wherever its picture went."""
    db, prefix = writer.db, source.prefix
    before = {name: stored_hash(db, source, name) for name in doubtful}
    left: dict[bytes | None, deque[str]] = defaultdict(deque)
    for name, old in before.items():
        if old and (name not in plan.present or hashes.get(name) not in (old, None)):
            left[old].append(name)
    moves = {}
    for name, new in hashes.items():
        if left.get(new) and new != before.get(name):
            holder = writer.find(prefix + name)
            if not holder or holder.source == source.id:
                moves[left[new].popleft()] = name
    rename = "UPDATE {} SET id = ? WHERE id = ? AND source = ?"
    for table in ("items", "tombstones"):  # Out of each other's way first.
        rows = [(f"\0{prefix}{new}", prefix + old, source.id) for old, new in moves.items()]
        db.executemany(rename.format(table), rows)
    for name in moves.values():
        if overwritten := writer.find(prefix + name):
            writer.remove(overwritten.number)
        db.execute("DELETE FROM tombstones WHERE id = ?", [prefix + name])
        for table in ("items", "tombstones"):
            db.execute(rename.format(table), [prefix + name, f"\0{prefix}{name}", source.id])
    plan.missing -= set(moves)
    plan.renamed = set(moves.values())


def _tend_graves(
    db: Connection, source: Source, plan: Plan, hashes: dict[str, bytes | None]
) -> None:
    """A deleted file stays deleted when edited. Once it has gone, its name is free for another."""
    work = {record.id: record for record in plan.work}
    for name, stamp in _stamps(db, "tombstones", source).items():
        item_id = source.prefix + name
        if name not in plan.present:
            db.execute("UPDATE tombstones SET stamp = NULL WHERE id = ?", [item_id])
        elif name not in work:
            continue
        elif not stamp and hashes[name] not in (stored_hash(db, source, name), None):
            db.execute("DELETE FROM tombstones WHERE id = ?", [item_id])
        else:
            update = "UPDATE tombstones SET stamp = ?, hash = coalesce(?, hash) WHERE id = ?"
            db.execute(update, [stamp_of(work.pop(name), source), hashes[name], item_id])
            plan.buried += 1
    plan.work = list(work.values())
