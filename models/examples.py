"""Data as training and metrics see it: plain arrays of backbone vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Modality, Vectors


@dataclass(frozen=True)
class Examples:
    """The pictures, the captions or the sketches of a data set."""

    names: NDArray[np.object_]
    """Ids; for captions, their texts."""
    vectors: Vectors
    classes: NDArray[np.str_]
    """Empty where there is none."""
    pictures: NDArray[np.str_]
    """The id of the picture that each is, describes or was drawn from. Empty if unknown."""
    hashes: NDArray[np.uint64]
    """The start of each one's content hash, by which a bundle knows what it was trained on."""
    thumbnails: NDArray[Any]
    """JPEG bytes. None, unless they were asked for."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def groups(self) -> NDArray[np.str_]:
        """Examples about one picture share a group, and belong on one side of any split."""
        pairs = zip(self.pictures.tolist(), self.names, strict=True)
        return np.array([picture or name for picture, name in pairs], str)

    def where(self, keep: NDArray[np.bool_ | np.int64]) -> "Examples":
        return Examples(*(column[keep] for column in vars(self).values()))

    def joined(self, other: "Examples") -> "Examples":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Examples(*map(np.concatenate, pairs))


def short_hash(content_hash: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(content_hash[:8]))


Dataset = dict[Modality, Examples]
