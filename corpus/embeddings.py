"""clip-retrieval's embeddings folder: vectors that need no encoding, and pictures if present."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.errors import InputError
from crosslens.corpus.locations import Location, on_disk
from crosslens.corpus.records import Record, SourceOptions, location_metadata, sentence
from crosslens.corpus.tables import read_table
from crosslens.corpus.walk import File

_PARTITION_FILE = re.compile(r"(img_emb|text_emb|metadata)/\1_(\d+)\.(npy|parquet)")
_KINDS = {"img_emb": "image", "text_emb": "text"}


def holds_embeddings(files: Iterable[File]) -> bool:
    return any(
        file.name.endswith(".npy") and _PARTITION_FILE.fullmatch(file.name) for file in files
    )


def is_embeddings_folder(folder: Location) -> bool:
    """As `holds_embeddings`, without a walk of the whole folder."""
    if isinstance(folder, Path):
        return any(next((folder / name).glob(f"{name}_*.npy"), None) for name in _KINDS)
    with suppress(OSError):
        return any((folder / name).listing() for name in _KINDS)
    return False


def embedding_records(
    files: list[File], pictures: list[File], options: SourceOptions
) -> Iterator[Record]:
    """A record a row. Its picture is looked for among `pictures` only, never at its old path."""
    partitions: dict[int, dict[str, File]] = defaultdict(dict)
    for file in files:
        if match := _PARTITION_FILE.fullmatch(file.name):
            partitions[int(match[2])][match[1]] = file
    by_name = {file.name: file for file in pictures}
    seen: Counter[str] = Counter()
    for number, partition in sorted(partitions.items()):
        if not (table := partition.pop("metadata", None)):
            raise InputError(f"{next(iter(partition.values())).name} has no metadata file.")
        if not partition:
            raise InputError(f"{table.name} has no vectors.")
        rows = read_table(table, options)
        arrays = {_KINDS[name]: _load(file, table, len(rows)) for name, file in partition.items()}
        stamp = " ".join(file.stamp for file in partition.values())
        for position, row in enumerate(rows):
            path = row.files[0] if row.files else f"{number}/{position}"
            item_id = posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/") or "_"
            picture = _ending_like(item_id, by_name) if by_name else None
            seen[item_id] += 1
            yield Record(
                id=item_id if seen[item_id] == 1 else f"{item_id}~{seen[item_id]}",
                stamp=f"{stamp} {position} {picture and picture.stamp}",
                read=picture.read if picture else None,
                texts=tuple(row.texts[:1]),
                metadata=location_metadata(item_id) | row.metadata,
                vectors=partial(_vectors_at, arrays, position),
            )


def _ending_like(path: str, by_name: dict[str, File]) -> File | None:
    parts = path.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((by_name[ending] for ending in endings if ending in by_name), None)


def _load(file: File, table: File, row_count: int) -> NDArray[Any]:
    try:
        with on_disk(file.location) as path:  # The mapping outlasts a temporary copy's name.
            array = np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{file.name} cannot be read: {sentence(error)}") from error
    if array.ndim != 2 or array.dtype.kind != "f":
        raise InputError(f"{file.name} is not a matrix of floating-point vectors.")
    if len(array) != row_count:
        raise InputError(
            f"{file.name} has {len(array)} vectors, but {table.name} has {row_count} rows."
        )
    return array


def _vectors_at(arrays: dict[str, NDArray[Any]], position: int) -> dict[str, NDArray[Any]]:
    return {kind: array[position] for kind, array in arrays.items()}
