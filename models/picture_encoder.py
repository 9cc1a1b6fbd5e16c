"""A bundle's own small picture encoder. It reads thumbnails, which every collection keeps."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field

from crosslens.corpus.pictures import THUMBNAIL_SIDE, decode_picture
from crosslens.models.arrays import Vectors, unit

if TYPE_CHECKING:
    from crosslens.models.picture_network import PictureNetwork

# Without ":" or "/", by which timm would fetch a configuration from the hub or read a folder.
ARCHITECTURE = r"^[a-z0-9_]+$"
SMALLEST_SIDE = 48
_BATCH_SIZE = 32


class EncoderShape(BaseModel, frozen=True):
    architecture: str = Field(pattern=ARCHITECTURE, description="A name in timm's registry.")
    side: int = Field(ge=SMALLEST_SIDE, le=THUMBNAIL_SIDE)
    dimension: int = Field(ge=1)


class PictureEncoder:
    def __init__(self, shape: EncoderShape, tensors: dict[str, NDArray[Any]]) -> None:
        self.shape, self.tensors = shape, tensors

    @cached_property
    def network(self) -> "PictureNetwork":
        """Made on first use, since text and sketch queries can do without torch."""
        from crosslens.models.picture_network import restore_network

        return restore_network(self.shape, self.tensors)

    def __call__(self, thumbnails: Sequence[bytes | None]) -> Vectors:
        """Unit vectors; zeros where there is no thumbnail."""
        vectors = np.zeros((len(thumbnails), self.shape.dimension), np.float32)
        present = [(row, each) for row, each in enumerate(thumbnails) if each]
        for start in range(0, len(present), _BATCH_SIZE):
            rows, batch = zip(*present[start : start + _BATCH_SIZE], strict=True)
            pixels = np.array([square_pixels(each, self.shape.side) for each in batch])
            vectors[list(rows)] = self.network.encode(pixels)
        return unit(vectors)


def square_pixels(thumbnail: bytes, side: int) -> NDArray[np.uint8]:
    """(3, side, side). The picture is squashed, not cropped."""
    square = decode_picture(thumbnail).pixels.resize((side, side), Image.Resampling.BILINEAR)
    return np.array(square).transpose(2, 0, 1)
