"""A FAISS index on disk."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from crosslens.index.index_descriptions import IndexDescription
from crosslens.models.files import atomically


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
