"""Find one item's file in a source by its name, without reading the rest of the source."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from crosslens.corpus.embeddings import is_embeddings_folder
from crosslens.corpus.locations import Location, location_at
from crosslens.corpus.records import Findings, Record, SourceOptions
from crosslens.corpus.shards import shard_records
from crosslens.corpus.sources import is_folder
from crosslens.corpus.walk import File, file_at


def find_file(
    location: Location, options: SourceOptions, name: str, size: int | None
) -> File | None:
    """The file of that name and size, inside the source."""
    root = location_at(options.pictures) if options.pictures else _folder(location)
    for candidate in _names(location, name):
        with suppress(OSError, ValueError):
            path = root / candidate
            if isinstance(root, Path):
                path = (root / candidate).resolve()
                if not (path.is_relative_to(root) and path.is_file()):
                    continue
            if (file := file_at(path, name)).size == size:
                return file
    return None


def find_shard_member(
    location: Location, options: SourceOptions, name: str
) -> Callable[[], bytes] | None:
    shard = name.partition("/")[0]
    for extension in ("tar", "parquet"):
        path = _folder(location) / f"{shard}.{extension}"
        with suppress(OSError, ValueError, KeyError):
            return _members(shard, file_at(path, path.name), options)[name].read
    return None


def _names(location: Location, name: str) -> Iterator[str]:
    """An embeddings folder's names may start with folders that its pictures have since left."""
    yield name
    if is_embeddings_folder(location):
        while name := name.partition("/")[2]:
            yield name


def _folder(location: Location) -> Location:
    return location if is_folder(location) else location.parent


@lru_cache(maxsize=4)
def _members(shard: str, file: File, options: SourceOptions) -> dict[str, Record]:
    return {record.id: record for record in shard_records(shard, [file], options, Findings())}
