"""Small pictures and video frames in a memory-mapped file, and random clips of them."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crosslens.models.picture_encoder import square_pixels
from crosslens.models.training.augmentation import augment
from crosslens.models.training.joint_batches import own_share

CLIP_FRAMES = 3
_FRAMES_AT_ONCE = 32


class Clips(NamedTuple):
    """A batch of items. A picture is a clip of one frame."""

    frames: Tensor
    lengths: Tensor

    def through(self, encoder: nn.Module) -> Tensor:
        """(items, width): the frames' features, averaged over time."""
        return torch.segment_reduce(encoder(self.frames), "mean", lengths=self.lengths)


class Footage:
    def __init__(
        self, items: Iterable[Sequence[bytes]], side: int, folder: Path | None = None
    ) -> None:
        """Each item is its thumbnails, in order of time. The file in `folder` has no name."""
        lengths = []
        with tempfile.TemporaryFile(dir=folder) as file:
            for thumbnails in items:
                lengths.append(len(thumbnails))
                for thumbnail in thumbnails:
                    file.write(square_pixels(thumbnail, side).tobytes())
            file.flush()
            self.frames = np.memmap(file, np.uint8, "r", shape=(sum(lengths), 3, side, side))
        self._lengths = torch.tensor(lengths)
        self._starts = self._lengths.cumsum(0) - self._lengths

    def __len__(self) -> int:
        return len(self._lengths)

    def first_frames(self, items: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(self.frames[self._starts[items].numpy()])

    @torch.no_grad()
    def features(self, encoder: nn.Module, items: NDArray[np.int64]) -> Tensor:
        """(items, width): of whole frames, averaged over each item's."""
        lengths = self._lengths[items]
        offsets = self._starts[items] - (lengths.cumsum(0) - lengths)
        rows = offsets.repeat_interleave(lengths) + torch.arange(int(lengths.sum()))
        batches = (self.frames[each.numpy()] for each in rows.split(_FRAMES_AT_ONCE))
        found = torch.cat([encoder(torch.from_numpy(each)) for each in batches])
        return torch.segment_reduce(found, "mean", lengths=lengths)

    def random_clips(
        self, items: Tensor, side: int, kinds: Collection[str], smallest_area: float
    ) -> Clips:
        """For this process's share of the items, a few consecutive frames each, augmented."""
        lengths, share = self._lengths[items].clamp(max=CLIP_FRAMES), own_share(len(items))
        places = self._lengths[items] - lengths + 1
        firsts = self._starts[items] + (torch.rand(len(items)) * places).long()
        steps = torch.arange(CLIP_FRAMES)
        rows = (firsts[share, None] + steps)[steps < lengths[share, None]]
        pixels = torch.from_numpy(self.frames[rows.numpy()])
        views = augment(pixels, lengths, side, kinds, smallest_area, share=share)
        return Clips(views, lengths[share])


def shuffled_batches(count: int, batch_size: int) -> tuple[Tensor, ...]:
    """Of nearly equal sizes, since a small last batch would upset batch normalisation."""
    return torch.randperm(count).tensor_split(-(-count // batch_size))
