"""Backbone vectors of training and evaluation data, kept by content hash and nothing else."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from crosslens.corpus.records import Record
from crosslens.index.catalogue import Kind
from crosslens.index.contents import Content
from crosslens.index.entries import Entry, Preparer, Progress, no_progress
from crosslens.models.arrays import Vectors
from crosslens.models.backbone import Backbone


def encode_records(
    backbone: Backbone, records: Sequence[Record], progress: Progress, thumbnails: bool = False
) -> list[Entry]:
    """An entry a record, with vectors. Only new content is encoded.

    A lone picture that is costly to make can give a `hash` of its recipe, and is then made once.
    """
    backbone.folder.mkdir(parents=True, exist_ok=True)
    file = backbone.folder / f"vectors-{backbone.runtime}.sqlite"
    one_user = threading.Lock()
    with closing(sqlite3.connect(file, timeout=60, check_same_thread=False)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("CREATE TABLE IF NOT EXISTS vectors (hash BLOB PRIMARY KEY, vector BLOB)")

        def known(kind: Kind, key: bytes) -> Content | None:
            with one_user:
                row = db.execute("SELECT vector FROM vectors WHERE hash = ?", [key]).fetchone()
            # With an empty thumbnail, a picture is not decoded again.
            return row and Content(
                kind, key, thumbnail=None if thumbnails else b"", vector=_widened(row[0])
            )

        entries: list[Entry] = []
        progress(0, len(records))
        with closing(Preparer(backbone, known).stream(records)) as batches:
            for batch in batches:
                new = [
                    (entry.record.hash or each.hash, each)
                    for entry in batch
                    for each in entry.contents
                    if each.encoded or entry.record.hash not in (None, each.hash)
                ]
                rows = [(key, np.asarray(each.vector, "<f2").tobytes()) for key, each in new]
                with one_user, db:
                    db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                for (_, content), (_, stored) in zip(new, rows, strict=True):
                    # Rounded as stored, so that a first run and a later one agree exactly.
                    content.vector = _widened(stored)
                    content.thumbnail = content.thumbnail if thumbnails else None
                entries += batch
                progress(len(entries), len(records))
        return entries


def cached_text_vectors(backbone: Backbone, texts: Sequence[str]) -> Vectors:
    entries = encode_records(backbone, [Record("", texts=(each,)) for each in texts], no_progress)
    return np.array([entry.contents[0].vector for entry in entries])


def _widened(stored: bytes) -> Vectors:
    return np.frombuffer(stored, "<f2").astype(np.float32)
