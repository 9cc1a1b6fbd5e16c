"""img2dataset's three outputs. Each gives the same ids: `00000/000000042.jpg`."""

import json
import re
import tarfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from crosslens.corpus.errors import InputError
from crosslens.corpus.folders import lines_of
from crosslens.corpus.records import Findings, Record, SourceOptions, location_metadata, sentence
from crosslens.corpus.tables import interpret_rows, open_parquet, parquet_rows
from crosslens.corpus.walk import PICTURE_EXTENSIONS, File, extension_of

_SHARD_FILE = re.compile(r"(\d{5,})(\.tar|\.parquet|_stats\.json|/\d+\.\w+)")
_BOOKKEEPING = ("status", "error_message")
_SMALL_SIDECAR_BYTES = 1 << 16
_one_row_group = threading.Lock()

Member = tuple[str, str, int, Callable[[], bytes]]
"""A name within the shard, a stamp, a size, and how to read it."""


def split_shards(files: list[File]) -> tuple[dict[str, list[File]], list[File]]:
    """The files of each shard, and all the other files."""
    groups = defaultdict(list)
    for file in files:
        groups[match[1] if (match := _SHARD_FILE.fullmatch(file.name)) else ""].append(file)
    shards = {
        name: group
        for name, group in groups.items()
        if name and any("/" not in file.name for file in group)
    }
    return shards, [file for name, group in groups.items() if name not in shards for file in group]


def shard_records(
    shard: str, files: list[File], options: SourceOptions, findings: Findings
) -> list[Record]:
    by_extension = {file.extension: file for file in files if "/" not in file.name}
    loose = [
        (Path(file.name).name, file.stamp, file.size, file.read)
        for file in files
        if "/" in file.name
    ]
    try:
        if loose:
            return list(_samples(shard, loose, options, findings))
        if "tar" in by_extension:
            return list(_samples(shard, _tar_members(by_extension["tar"]), options, findings))
        if "parquet" in by_extension:
            return list(_parquet_samples(shard, by_extension["parquet"], options))
    except (OSError, ValueError, tarfile.TarError) as error:
        findings.cannot_read(shard, f"The shard cannot be read: {sentence(error)}")
    return []


def _record(
    item_id: str, stamp: str, read: Callable[[], bytes], row: dict[str, Any], options: SourceOptions
) -> Record:
    kept = {name: value for name, value in row.items() if name not in _BOOKKEEPING}
    [parsed] = interpret_rows([kept], options)
    metadata = location_metadata(item_id) | parsed.metadata
    return Record(item_id, stamp, read, tuple(parsed.texts), metadata)


def _samples(
    shard: str, members: Sequence[Member], options: SourceOptions, findings: Findings
) -> Iterator[Record]:
    readers = {name: read for name, _, _, read in members}
    for name, stamp, size, read in members:
        if extension_of(name) not in PICTURE_EXTENSIONS:
            continue
        item_id, key = f"{shard}/{name}", name.rpartition(".")[0]
        row, caption, unknown = {}, "", False
        try:
            if (sidecar := f"{key}.json") in readers:
                row = dict(json.loads(readers[sidecar]()))
            if (sidecar := f"{key}.txt") in readers:
                caption = readers[sidecar]().decode("utf-8-sig")
        except (OSError, ValueError, TypeError) as error:
            findings.skipped[f"{shard}/{sidecar}"], unknown = sentence(error), True
        record = _record(item_id, stamp, read, row, options)
        record.texts, record.annotations_unknown = record.texts or lines_of(caption), unknown
        record.size = size
        yield record


def _tar_members(file: File) -> list[Member]:
    """Sidecars are read in passing, so that each costs an object store no request of its own."""
    members: list[Member] = []
    with file.open() as opened, tarfile.open(None, "r:", opened, errors="replace") as archive:
        for each in archive:
            if not each.isfile() or Path(each.name).name.startswith("."):
                continue
            read = partial(file.read_part, each.offset_data, each.size)
            if extension_of(each.name) in ("json", "txt") and each.size <= _SMALL_SIDECAR_BYTES:
                opened.seek(each.offset_data)
                read = partial(bytes, opened.read(each.size))
            members.append((each.name.removeprefix("./"), file.stamp, each.size, read))
    return members


def _parquet_samples(shard: str, file: File, options: SourceOptions) -> Iterator[Record]:
    with open_parquet(file) as table:
        column = next((name for name in table.schema_arrow.names if name in PICTURE_EXTENSIONS), "")
        sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    if not column:
        raise InputError("Its pictures are missing.")
    places = [(group, row) for group, size in enumerate(sizes) for row in range(size)]
    for number, (row, place) in enumerate(zip(parquet_rows(file), places, strict=True)):
        if row.get("status", "success") == "success":
            read = partial(_parquet_bytes, file, column, *place)
            item_id = f"{shard}/{row.get('key', number)}.{column}"
            yield _record(item_id, file.stamp, read, row, options)


def _parquet_bytes(file: File, column: str, group: int, row: int) -> bytes:
    with _one_row_group:
        return _row_group(file, column, group)[row].as_py() or b""


@lru_cache(maxsize=2)
def _row_group(file: File, column: str, group: int) -> Any:
    with open_parquet(file) as table:
        return table.read_row_group(group, [column], use_threads=False).column(0)
