"""A bundle's own small picture encoder. It reads thumbnails, which every collection keeps."""

from collections.abc import Sequence

from pydantic import BaseModel

from crosslens.models.arrays import Vectors


class EncoderShape(BaseModel, frozen=True):
    architecture: str
    side: int
    dimension: int


class PictureEncoder:
    def __init__(self, shape: EncoderShape, tensors: dict[str, Vectors]) -> None:
        self._shape, self._tensors = shape, tensors

    def __call__(self, thumbnails: Sequence[bytes | None]) -> Vectors:
        """Unit vectors; zeros where there is no thumbnail."""
        raise NotImplementedError
