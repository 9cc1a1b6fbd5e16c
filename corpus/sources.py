"""The one way into any source: indexing, evaluation and training all read through here."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from crosslens.corpus.delimited import NotATableError
from crosslens.corpus.embeddings import embedding_records, is_embeddings_folder
from crosslens.corpus.errors import InputError
from crosslens.corpus.folders import folder_records, lines_of, listed_records
from crosslens.corpus.records import Findings, Record, SourceOptions
from crosslens.corpus.shards import shard_records, split_shards
from crosslens.corpus.tables import (
    TABLE_EXTENSIONS,
    Row,
    has_raw_bytes,
    is_table,
    read_table,
    read_text,
)
from crosslens.corpus.walk import File, file_at, walk

_LONGEST_TEXT_AS_ID = 120


def read_source(location: Path, options: SourceOptions, findings: Findings) -> Iterator[Record]:
    """The records of a folder, a table, a shard, an embeddings folder or a list of texts.

    Raises InputError if there are none: an empty source is more often unmounted than meant.
    """
    if not os.path.exists(location):  # noqa: PTH110 (Path.exists raises on a dead share)
        raise InputError(f"The source {location} does not exist.")
    location = location.resolve()
    read = _read_folder if location.is_dir() else _read_file
    empty = True
    for record in read(location, options, findings):
        empty = False
        yield record
    if empty:
        example = next((f" ({name or '.'}: {why})" for name, why in findings.skipped.items()), "")
        raise InputError(f"The source {location} has no pictures or texts to index{example}.")


def _read_folder(folder: Path, options: SourceOptions, findings: Findings) -> Iterator[Record]:
    files = list(walk(folder, options.exclude, findings))
    if is_embeddings_folder(folder):
        pictures = _pictures_elsewhere(options, findings) if options.pictures else files
        yield from embedding_records(files, pictures, options)
        return
    shards, others = split_shards(files)
    for name, shard_files in shards.items():
        yield from shard_records(name, shard_files, options, findings)
    yield from folder_records(others, options, findings)


def _read_file(path: Path, options: SourceOptions, findings: Findings) -> Iterable[Record]:
    file = file_at(path, path.name)
    if file.extension == "tar" or split_shards([file])[0]:
        return shard_records(path.stem, [file], options, findings)
    if file.extension not in TABLE_EXTENSIONS:
        raise InputError(f"The source {path} is not a folder, a table, a shard or a list of texts.")
    rows = (
        _rows_of_text_file(file, options) if file.extension == "txt" else read_table(file, options)
    )
    if not any(row.files for row in rows):
        if file.extension == "parquet" and has_raw_bytes(path):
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
    folder = Path(options.pictures or "").resolve()
    if not folder.is_dir():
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
