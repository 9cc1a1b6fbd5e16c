"""Compare a source with the catalogue: what is new, changed, renamed or gone."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from crosslens.corpus.records import Findings, Record
from crosslens.index.catalogue import Catalogue, Connection
from crosslens.index.contents import PICTURE_OF_ITEM
from crosslens.index.removals import is_unreadable
from crosslens.index.renames import Hashes, apply_moves, find_moves, hash_candidates, stored_hash
from crosslens.index.sources import Source
from crosslens.index.writer import writing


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
    long_gone: dict[bytes, list[str]] = field(default_factory=dict)
    """Deleted files that an earlier run found gone, by hash. One may be back under a new name."""


def stamp_of(record: Record, source: Source) -> bytes:
    said = [record.stamp, record.texts, record.metadata, record.annotations_unknown]
    return hashlib.blake2b(repr([*said, source.options.gps]).encode(), digest_size=12).digest()


def make_plan(
    catalogue: Catalogue, source: Source, records: Iterable[Record], findings: Findings
) -> Plan:
    """Renames are applied here."""
    with catalogue.read() as db:
        items, graves = (_stamps(db, table, source) for table in ("items", "tombstones"))
    plan = Plan(known=len(items))
    for record in records:
        plan.present.add(record.id)
        if not source.takes(record.id):
            graves.pop(record.id, None)
            continue
        is_buried = record.id in graves
        stamps = graves if is_buried else items
        if record.id not in stamps or stamps[record.id] != stamp_of(record, source):
            plan.work.append(record)
            continue
        del stamps[record.id]
        plan.buried += is_buried
        plan.unchanged += not is_buried
    # What remains in `items` and `graves` has a changed file, or none.
    plan.missing = {name for name in items if name not in plan.present or not source.takes(name)}
    graves = {name: stamp for name, stamp in graves.items() if not is_unreadable(name, findings)}
    long_gone = {name for name, stamp in graves.items() if not stamp and name not in plan.present}
    with catalogue.read() as db:
        same = _same_pictures(db, source, [each for each in plan.work if each.id in items])
    in_doubt = [name for name in items if name not in same and not is_unreadable(name, findings)]
    moved = _follow_pictures(catalogue, source, plan, in_doubt, set(graves) - long_gone, long_gone)
    with catalogue.read() as db:
        for name in long_gone - moved if plan.work else ():
            plan.long_gone.setdefault(stored_hash(db, source, name) or b"", []).append(name)
    return plan


def _stamps(db: Connection, table: str, source: Source) -> dict[str, bytes | None]:
    select = f"SELECT substr(id, ?), stamp FROM {table} WHERE source = ?"
    return dict(db.execute(select, [len(source.prefix) + 1, source.id]))


def _same_pictures(db: Connection, source: Source, records: list[Record]) -> set[str]:
    """Give their `hash` to records of which only captions or metadata have changed.

    With what was said last time, such a record has the stored stamp. Its file need not be read.
    """
    rows = db.execute(
        f"""SELECT wanted.key, stamp, hash, facts, source_metadata, (
            SELECT json_group_array(text) FROM (
                SELECT text FROM parts JOIN contents ON contents.id = content
                WHERE item = number AND kind = 'text' ORDER BY position))
        FROM json_each(?) AS wanted JOIN items ON items.id = wanted.value {PICTURE_OF_ITEM}""",
        [json.dumps([source.prefix + record.id for record in records])],
    )
    for position, stamp, key, *written in rows:
        record, (facts, metadata, texts) = records[position], json.loads(f"[{','.join(written)}]")
        said = {name: value for name, value in metadata.items() if name not in facts}
        if stamp == stamp_of(Record("", record.stamp, texts=tuple(texts), metadata=said), source):
            record.hash = key
    return {record.id for record in records if record.hash}


def _follow_pictures(
    catalogue: Catalogue,
    source: Source,
    plan: Plan,
    items: list[str],
    graves: set[str],
    long_gone: set[str],
) -> set[str]:
    """Of these names, whose pictures may have gone to others, return those whose did.

    No file is read for the sake of `long_gone`, but they share in those that are read anyway.
    """
    changed = [record for record in plan.work if not record.hash]
    if not (graves or (items and changed)):
        return set()
    hashes = hash_candidates(catalogue, source, changed, items, bool(graves))
    with writing(catalogue) as writer:
        in_doubt = [*sorted(items), *sorted(graves), *sorted(long_gone)]
        moves = find_moves(writer.db, source, in_doubt, plan.present, hashes)
        apply_moves(writer, source, moves)
        _tend_graves(writer.db, source, plan, {*graves, *moves.values()}, hashes)
    plan.missing -= set(moves)
    plan.renamed = set(moves.values())
    return set(moves)


def _tend_graves(
    db: Connection, source: Source, plan: Plan, names: set[str], hashes: Hashes
) -> None:
    """A deleted file stays deleted when edited. Once it has gone, its name is free for another."""
    work = {record.id: record for record in plan.work}
    for name, stamp in _stamps(db, "tombstones", source).items():
        item_id = source.prefix + name
        if name not in names:
            continue
        if name not in work:
            db.execute("UPDATE tombstones SET stamp = NULL WHERE id = ?", [item_id])
        elif not stamp and hashes[name] not in (stored_hash(db, source, name), None):
            db.execute("DELETE FROM tombstones WHERE id = ?", [item_id])
        else:
            update = "UPDATE tombstones SET stamp = ?, hash = coalesce(?, hash) WHERE id = ?"
            db.execute(update, [stamp_of(work.pop(name), source), hashes[name], item_id])
            plan.buried += 1
    plan.work = list(work.values())
