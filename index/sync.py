"""An index run: bring a collection's items in line with one source."""

import hashlib
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from crosslens.corpus.records import Findings, Record, SourceOptions
from crosslens.index.catalogue import Catalogue, scalar
from crosslens.index.entries import Entry, Preparer, Progress, stored_content
from crosslens.index.removals import is_unreadable, sort_missing
from crosslens.index.reports import RunReport
from crosslens.index.sources import register_source
from crosslens.index.writer import Writer, writing
from crosslens.models.model import Model

_COMMIT_SECONDS = 2.0
_COMMIT_ENTRIES = 10_000


class Run:
    """Commits every few seconds, so that a killed run is resumed by simply running again."""

    def __init__(
        self, catalogue: Catalogue, location: Path, options: SourceOptions, findings: Findings
    ) -> None:
        self._catalogue, self._findings = catalogue, findings
        self._source = register_source(catalogue, location, options)
        self._report = RunReport(source=self._source.name)
        self._present: set[str] = set()
        self._missing: set[str] = set()
        self._moved_away: dict[bytes, deque[str]] = defaultdict(deque)
        """Content hash to the ids, of items or tombstones, whose files are gone."""
        self._known = 0

    def restore_deleted(self) -> None:
        with self._catalogue.write() as db:
            db.execute("DELETE FROM tombstones WHERE source = ?", [self._source.id])

    def plan(self, records: Iterable[Record]) -> list[Record]:
        """The records that differ from last time. Nothing is read or written yet."""
        prefix = self._source.prefix
        with self._catalogue.read() as db:
            stamps = dict(
                db.execute("SELECT id, stamp FROM items WHERE source = ?", [self._source.id])
            )
            buried = dict(
                db.execute("SELECT id, hash FROM tombstones WHERE source = ?", [self._source.id])
            )
            self._known = len(stamps)
            changed = []
            for record in records:
                self._present.add(record.id)
                if buried.pop(prefix + record.id, None):
                    self._report.deleted_earlier += 1
                elif stamps.pop(prefix + record.id, None) == self._stamp(record):
                    self._report.unchanged += 1
                else:
                    changed.append(record)
            self._missing = set(stamps)
            first_hash = """SELECT hash FROM items JOIN parts ON item = number
                JOIN contents ON contents.id = content WHERE items.id = ? ORDER BY kind LIMIT 1"""
            for item_id in sorted([*stamps, *buried]) if changed else ():
                if not is_unreadable(item_id.removeprefix(prefix), self._findings):
                    key = buried.get(item_id) or scalar(db, first_hash, item_id)
                    self._moved_away[key].append(item_id)
        return changed

    def apply(self, records: list[Record], model: Model, progress: Progress) -> None:
        preparer = Preparer(
            model.backbone, partial(stored_content, self._catalogue), self._source.options.gps
        )
        ready: list[Entry] = []
        done, committed_at = 0, time.monotonic()
        progress(0, len(records))
        for entries in preparer.stream(records):
            ready += entries
            done += len(entries)
            overdue = time.monotonic() - committed_at > _COMMIT_SECONDS
            if overdue or len(ready) >= _COMMIT_ENTRIES or done == len(records):
                with writing(self._catalogue, model) as writer:
                    for entry in ready:
                        self._store(writer, entry)
                ready, committed_at = [], time.monotonic()
            progress(done, len(records))

    def finish(self, prune: bool, started: float) -> RunReport:
        """Remove what is safe to remove, and record the run."""
        report, prefix = self._report, self._source.prefix
        missing = [item_id.removeprefix(prefix) for item_id in self._missing]
        removable, report.kept = sort_missing(
            missing, self._present, self._known, self._findings, prune
        )
        report.skipped = dict(sorted(self._findings.skipped.items()))
        report.unsupported = self._findings.unsupported
        with writing(self._catalogue) as writer:
            for name in removable:
                if (item := writer.find(prefix + name)) and item.source == self._source.id:
                    writer.remove(item.number)
                    report.removed += 1
            writer.sweep()
            report.finished = datetime.now(UTC).isoformat(timespec="seconds")
            report.seconds = round(time.monotonic() - started, 2)
            writer.db.execute("UPDATE collection SET last_run = ?", [report.model_dump_json()])
        return report

    def _stamp(self, record: Record) -> bytes:
        said = (record.stamp, record.texts, record.texts_unknown, record.metadata)
        return hashlib.blake2b(
            repr([*said, self._source.options.gps]).encode(), digest_size=12
        ).digest()

    def _store(self, writer: Writer, entry: Entry) -> None:
        """The API may have written since the plan was made, so ownership is checked here."""
        report, item_id = self._report, self._source.prefix + entry.record.id
        previous = writer.find(item_id)
        if entry.error or not entry.contents:
            self._findings.skipped[entry.record.id] = entry.error or "It has no picture or text."
            return
        if previous and previous.source != self._source.id:
            self._findings.skipped[entry.record.id] = "Its id belongs to an item from elsewhere."
            return
        old_id = None if previous else self._old_id(entry)
        follow = """UPDATE OR REPLACE tombstones SET id = ?1
            WHERE id IN (?1, ?2) AND source = ?3 RETURNING 1"""
        if not previous and scalar(writer.db, follow, item_id, old_id, self._source.id):
            report.deleted_earlier += 1
            return
        if old_id and (moved := writer.find(old_id)) and moved.source == self._source.id:
            self._missing.discard(old_id)
            previous = moved
        _, changed = writer.store(
            item_id,
            entry,
            previous,
            user_metadata=previous.user_metadata if previous else {},
            source=self._source.id,
            stamp=self._stamp(entry.record),
        )
        if not previous:
            report.added += 1
        elif previous.id != item_id:
            report.renamed += 1
        else:
            report.updated += changed
            report.unchanged += not changed
        for content in entry.contents:
            report.pictures_encoded += content.encoded and content.kind == "image"
            report.texts_encoded += content.encoded and content.kind == "text"
            content.encoded = False  # Entries of one batch share equal contents.

    def _old_id(self, entry: Entry) -> str | None:
        candidates = self._moved_away.get(entry.contents[0].hash)
        return candidates.popleft() if candidates else None
