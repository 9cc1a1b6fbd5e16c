"""An index run: bring a collection's items in line with one source."""

import shlex
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Record
from crosslens.corpus.sources import Scan, exists
from crosslens.index.catalogue import Catalogue, scalar
from crosslens.index.contents import picture_hash
from crosslens.index.entries import Entry, Progress
from crosslens.index.generations import ModelChangedError
from crosslens.index.plans import make_plan, stamp_of
from crosslens.index.removals import sort_missing
from crosslens.index.renames import apply_moves, stored_hash
from crosslens.index.reports import RunReport
from crosslens.index.sources import list_sources, register_source, source_at
from crosslens.index.writer import Writer, writing
from crosslens.models.model import Model

_COMMIT_SECONDS = 2.0
_COMMIT_ENTRIES = 10_000
_MOVE_SAMPLE = 12

Prepare = Callable[[Model, Sequence[Record]], Generator[list[Entry], None, None]]
"""Gives an entry for each record, in order."""


@dataclass
class RunMemory:
    """What one process remembers between runs, so that an idle watch reads and writes nothing."""

    last_report: RunReport | None = None
    undecodable: dict[bytes, str] = field(default_factory=dict)
    """Stamp to reason."""


class Run:
    """Commits every few seconds, so that a killed run is resumed by simply running again."""

    def __init__(self, catalogue: Catalogue, scan: Scan, restore: bool, memory: RunMemory) -> None:
        self._started, self._findings = time.monotonic() - scan.seconds, scan.findings
        self._catalogue, self._memory = catalogue, memory
        with catalogue.read() as db:
            known = source_at(db, scan.location)
        records = scan.records if known else self._checked_as_new(scan)
        if not known or known.options != scan.options:
            known = register_source(catalogue, scan.location, scan.options)
        self._source = known
        if restore:
            with catalogue.write() as db:
                db.execute("DELETE FROM tombstones WHERE source = ?", [self._source.id])
        self._plan = plan = make_plan(catalogue, self._source, records, self._findings)
        self._report = RunReport(
            source=self._source.name, unchanged=plan.unchanged, deleted_earlier=plan.buried
        )
        if memory.undecodable:
            plan.work = [record for record in plan.work if not self._failed_before(record)]

    @property
    def has_work(self) -> bool:
        return bool(self._plan.work)

    def apply(self, load_model: Callable[[], Model], prepare: Prepare, progress: Progress) -> None:
        records, self._plan.work = self._plan.work, []
        progress(0, len(records))
        stored = 0
        while stored < len(records):
            with suppress(ModelChangedError):  # Go on with the one that is live now.
                for count in self._commits(records, stored, load_model(), prepare, progress):
                    stored += count

    def _commits(
        self, records: list[Record], done: int, model: Model, prepare: Prepare, progress: Progress
    ) -> Iterator[int]:
        """Store the records after the first `done`, and yield how many each commit held."""
        ready: list[Entry] = []
        committed_at = time.monotonic()
        with closing(prepare(model, records[done:])) as batches:
            for entries in batches:
                ready += entries
                done += len(entries)
                overdue = time.monotonic() - committed_at > _COMMIT_SECONDS
                if overdue or len(ready) >= _COMMIT_ENTRIES or done == len(records):
                    with writing(self._catalogue, model) as writer:
                        for entry in ready:
                            self._store(writer, entry)
                    yield len(ready)
                    ready, committed_at = [], time.monotonic()
                progress(done, len(records))

    def finish(self, prune: bool) -> RunReport:
        """Remove what is safe to remove, and record the run."""
        report, plan = self._report, self._plan
        removable, report.kept = sort_missing(
            plan.missing, plan.present, plan.known, self._findings, prune
        )
        report.skipped = dict(sorted(self._findings.skipped.items()))
        report.unsupported = self._findings.unsupported
        report.finished = datetime.now(UTC).isoformat(timespec="seconds")
        report.seconds = round(time.monotonic() - self._started, 2)
        last, self._memory.last_report = self._memory.last_report, report
        if removable or report.says_more_than(last):
            with writing(self._catalogue) as writer:
                found = (writer.find(self._source.prefix + name) for name in removable)
                own = [item.number for item in found if item and item.source == self._source.id]
                writer.remove(*own)
                report.removed = len(own)
                writer.sweep()
                writer.db.execute("UPDATE collection SET last_run = ?", [report.model_dump_json()])
        return report

    def _checked_as_new(self, scan: Scan) -> Iterator[Record]:
        """As a second source, a moved folder would double its items and undo their deletions."""
        everything = list(scan.records)
        with self._catalogue.read() as db:
            for source in list_sources(db):
                own = [record for record in everything if source.takes(record.id)]
                sample = own[:: len(own) // _MOVE_SAMPLE + 1]
                stored = [(each, stored_hash(db, source, each.id)) for each in sample]
                same = sum(bool(old) and old == picture_hash(each) for each, old in stored)
                if same > len(sample) / 2 and not exists(source.location):
                    arguments = [self._catalogue.folder, source.name, scan.location]
                    raise InputError(
                        f"This looks like the source {source.name!r} in a new place; first run: "
                        f"crosslens move-source {shlex.join(map(str, arguments))}"
                    )
        return iter(everything)

    def _failed_before(self, record: Record) -> bool:
        if reason := self._memory.undecodable.get(stamp_of(record, self._source)):
            self._findings.skipped[record.id] = reason
        return bool(reason)

    def _is_deleted_file_back(self, writer: Writer, entry: Entry, stamp: bytes) -> bool:
        """If so, its tombstone takes the new name. The plan could tell only by reading it too."""
        source, name, key = self._source, entry.record.id, entry.contents[0].hash
        if not self._plan.long_gone.get(key) or key == stored_hash(writer.db, source, name):
            return False
        apply_moves(writer, source, {self._plan.long_gone[key].pop(): name})
        update = "UPDATE tombstones SET stamp = ? WHERE id = ?"
        writer.db.execute(update, [stamp, source.prefix + name])
        return True

    def _store(self, writer: Writer, entry: Entry) -> None:
        """The API may have written since the plan was made, so ownership is checked here."""
        report, name = self._report, entry.record.id
        item_id, stamp = self._source.prefix + name, stamp_of(entry.record, self._source)
        previous = writer.find(item_id)
        if scalar(writer.db, "SELECT 1 FROM tombstones WHERE id = ?", item_id):
            report.deleted_earlier += 1
            return
        if previous and previous.source != self._source.id:
            self._findings.skipped[name] = "Its id belongs to an item from elsewhere."
            return
        if entry.error or not entry.contents:
            self._findings.skipped[name] = entry.error or "It has no picture or text."
            if entry.error and not entry.may_pass:
                self._memory.undecodable[stamp] = entry.error
            return
        if self._is_deleted_file_back(writer, entry, stamp):
            report.deleted_earlier += 1
            return
        edits = previous.user_metadata if previous else {}
        _, changed = writer.store(
            item_id, entry, previous, user_metadata=edits, source=self._source.id, stamp=stamp
        )
        if not previous:
            report.added += 1
        elif name in self._plan.renamed:
            report.renamed += 1
        else:
            report.updated += changed
            report.unchanged += not changed
        for content in entry.contents:
            report.pictures_encoded += content.encoded and content.kind != "text"
            report.texts_encoded += content.encoded and content.kind == "text"
            content.encoded = False  # Entries of one batch share equal contents.
