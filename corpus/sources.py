"""The one way into any source: indexing, evaluation and training all read through here."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from crosslens.corpus.delimited import NotATableError
from crosslens.corpus.embeddings import embedding_records, holds_embeddings
from crosslens.corpus.errors import InputError
from crosslens.corpus.folders import folder_records, lines_of, listed_records
from crosslens.corpus.locations import Location, location_at, read_each
from crosslens.corpus.object_store import ObjectPath, UnreachableError
from crosslens.corpus.records import Findings, Record, SourceOptions, sentence
from crosslens.corpus.shards import shard_records, split_shards
from crosslens.corpus.tables import (
    TABLE_EXTENSIONS,
    Row,
    has_raw_bytes,
    is_table,
    read_table,
    read_text,
)
from crosslens.corpus.walk import File, extension_of, file_at, walk

_LONGEST_TEXT_AS_ID = 120


class Scan:
    """A source read as far as its first record, by when a missing or empty one has failed."""

    def __init__(self, location: Location, options: SourceOptions) -> None:
        self.location, self.options, self.findings = location, options, Findings()
        started = time.monotonic()
        rest = read_source(location, options, self.findings)
        first = next(rest)
        self.seconds = time.monotonic() - started
        self.is_embeddings = bool(first.vectors)
        self.records: Iterator[Record] = chain([first], rest)


def read_source(location: Location, options: SourceOptions, findings: Findings) -> Iterator[Record]:
    """The records of a folder, a table, a shard, an embeddings folder or a list of texts.

    Raises InputError if there are none: an empty source is more often unmounted than meant.
    """
    if isinstance(location, Path):
        if not exists(location):
            raise InputError(f"The source {location} does not exist.")
        location = location.resolve()
    read = _read_folder if is_folder(location) else _read_file
    empty = True
    try:
        for record in read(location, options, findings):
            empty = False
            yield record
    except (OSError, UnreachableError) as error:
        raise InputError(f"The source {location} cannot be read: {sentence(error)}") from None
    if empty:
        example = next((f" ({name or '.'}: {why})" for name, why in findings.skipped.items()), "")
        raise InputError(f"The source {location} has no pictures or texts to index{example}.")


def is_folder(source: Location) -> bool:
    """A store has no folders. There, only a table's or a shard's name stands for one object."""
    if isinstance(source, ObjectPath):
        return extension_of(source.key.partition("/")[2]) not in {"tar", *TABLE_EXTENSIONS}
    return os.path.isdir(source)  # noqa: PTH112 (Path's own tests raise on a dead share)


def exists(source: Location) -> bool:
    if isinstance(source, Path):
        return os.path.exists(source)  # noqa: PTH110
    with suppress(OSError):
        return bool(source.listing() if is_folder(source) else source.described())
    return False


def _read_folder(folder: Location, options: SourceOptions, findings: Findings) -> Iterator[Record]:
    files = list(walk(folder, options.exclude, findings))
    if holds_embeddings(files):
        pictures = _pictures_elsewhere(options, findings) if options.pictures else files
        yield from embedding_records(files, pictures, options)
        return
    shards, others = split_shards(files)
    for records in read_each(
        lambda name: shard_records(name, shards[name], options, findings), list(shards), folder
    ):
        yield from records
    yield from folder_records(others, options, findings)


def _read_file(path: Location, options: SourceOptions, findings: Findings) -> Iterable[Record]:
    file = file_at(path, path.name)
    if file.extension == "tar" or split_shards([file])[0]:
        return shard_records(path.stem, [file], options, findings)
    if file.extension not in TABLE_EXTENSIONS:
        raise InputError(f"The source {path} is not a folder, a table, a shard or a list of texts.")
    rows = (
        _rows_of_text_file(file, options) if file.extension == "txt" else read_table(file, options)
    )
    if not any(row.files for row in rows):
        if file.extension == "parquet" and has_raw_bytes(file):
            raise InputError(f"{path.name} holds its pictures inside; only img2dataset's may.")
        return _text_records(rows)
    if options.pictures:
        return listed_records(file, rows, _pictures_elsewhere(options, findings), findings)
    return listed_records(file, rows, list(walk(path.parent, options.exclude, findings)), findings)


def _rows_of_text_file(file: File, options: SourceOptions) -> list[Row]:
    """A text a line, unless both its name and its content say that it is a table."""
    if is_table(file):
        with suppress(NotATableError):
            return read_table(file, options)
    return [Row([], [line], {}) for line in lines_of(read_text(file))]


def _pictures_elsewhere(options: SourceOptions, findings: Findings) -> list[File]:
    folder = location_at(options.pictures or "")
    if not is_folder(folder):
        raise InputError(f"The pictures folder {folder} does not exist.")
    return list(walk(folder, options.exclude, findings))


def _text_records(rows: Iterable[Row]) -> Iterable[Record]:
    records = {
        text: Record(_text_id(text), texts=(text,), metadata=row.metadata)
        for row in rows
        for text in row.texts
    }
    return records.values()


def _text_id(text: str) -> str:
    """A short text is its own id, so that a label reads as one and survives reordering."""
    if len(text) <= _LONGEST_TEXT_AS_ID and text.isprintable():
        return text
    return hashlib.sha256(text.encode()).hexdigest()[:16]
