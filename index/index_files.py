"""A FAISS index on disk, and the catalogue's description of it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import faiss
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from safetensors.numpy import load_file, save

from crosslens.index.catalogue import Connection
from crosslens.index.generations import Generation
from crosslens.models.files import atomically


class IndexDescription(BaseModel, frozen=True):
    method: Literal["exact", "ivf"]
    factory: str = Field(description="The FAISS index_factory string.")
    vectors: int
    lists_searched: int = 0
    rescored: int = 0
    recall: dict[str, float] = Field({}, description="Measured recall@10 for each kind of query.")
    recall_target: float = 1
    tuned_at: int = Field(0, description="How many vectors it held when it was built and tuned.")
    last_part: int = Field(0, description="Parts with higher ids are not in it.")
    last_removal: int = Field(0, description="Its place in the catalogue's log of removed parts.")
    file: str = ""
    checksums: tuple[int, ...] = ()

    def paths(self, folder: Path) -> tuple[Path, Path]:
        return folder / f"{self.file}.faiss", folder / f"{self.file}.parts"


@dataclass(frozen=True)
class LoadedIndex:
    faiss_index: Any
    arrays: dict[str, NDArray[Any]]

    def count_by_list(self, which: NDArray[np.bool_] | slice) -> NDArray[np.int64]:
        return np.bincount(self.arrays["lists"][which], minlength=self.faiss_index.nlist)

    @cached_property
    def list_sizes(self) -> NDArray[np.int64]:
        return self.count_by_list(slice(None))


class DamagedIndexError(Exception):
    pass


def index_descriptions(db: Connection, generation: Generation) -> dict[str, IndexDescription]:
    rows = db.execute("SELECT kind, description FROM indexes WHERE generation = ?", [generation.id])
    return {kind: IndexDescription.model_validate_json(text) for kind, text in rows}


def write_index(
    folder: Path, description: IndexDescription, index: LoadedIndex
) -> IndexDescription:
    faiss_path, parts_path = paths = description.paths(folder)
    # Through a Python file, so that a full disk raises an error that names the cause.
    with atomically(faiss_path) as scratch, scratch.open("wb") as file:
        faiss.write_index(index.faiss_index, faiss.PyCallbackIOWriter(file.write))
    with atomically(parts_path) as scratch:
        scratch.write_bytes(save(index.arrays))
    return description.model_copy(update={"checksums": tuple(map(_checksum, paths))})


def read_index(folder: Path, description: IndexDescription) -> LoadedIndex:
    faiss_path, parts_path = paths = description.paths(folder)
    if tuple(map(_checksum, paths)) != description.checksums:
        raise DamagedIndexError(faiss_path)
    with faiss_path.open("rb") as file:
        index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
    return LoadedIndex(index, load_file(parts_path))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
