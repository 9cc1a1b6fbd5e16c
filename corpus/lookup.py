"""Find one item's file in a source by its name, without reading the rest of the source."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from crosslens.corpus.embeddings import is_embeddings_folder
from crosslens.corpus.records import Findings, Record, SourceOptions
from crosslens.corpus.shards import shard_records
from crosslens.corpus.walk import File, file_at


def find_file(location: Path, options: SourceOptions, name: str, size: int | None) -> File | None:
    """The file of that name and size, inside the source.

    An embeddings folder's names may start with folders that its pictures have since left.
    """
    root, parts = Path(options.pictures) if options.pictures else _folder(location), name.split("/")
    for start in range(len(parts) if is_embeddings_folder(location) else 1):
        with suppress(OSError, ValueError):
            path = root.joinpath(*parts[start:]).resolve()
            if path.is_relative_to(root) and path.is_file() and path.stat().st_size == size:
                return file_at(path, name)
    return None


def find_shard_member(
    location: Path, options: SourceOptions, name: str
) -> Callable[[], bytes] | None:
    shard = name.partition("/")[0]
    for extension in ("tar", "parquet"):
        path = _folder(location) / f"{shard}.{extension}"
        with suppress(OSError, ValueError, KeyError):
            return _members(shard, file_at(path, path.name), options)[name].read
    return None


def _folder(location: Path) -> Path:
    return location if os.path.isdir(location) else location.parent  # noqa: PTH112 (dead shares)


@lru_cache(maxsize=4)
def _members(shard: str, file: File, options: SourceOptions) -> dict[str, Record]:
    return {record.id: record for record in shard_records(shard, [file], options, Findings())}
