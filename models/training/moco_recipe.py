"""From unlabelled pictures and videos to a bundle: a whole encoder, or a head over the backbone."""

import hashlib
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from crosslens.corpus.errors import InputError
from crosslens.corpus.pictures import THUMBNAIL_SIDE
from crosslens.models.arrays import Vectors
from crosslens.models.bundles import TRAINED_PICTURES, Blend, Bundle, Heads, Manifest
from crosslens.models.identity import BackboneId
from crosslens.models.picture_encoder import EncoderShape, square_pixels
from crosslens.models.picture_network import PictureNetwork, crop_side
from crosslens.models.training.augmentation import augment
from crosslens.models.training.checkpoints import Record
from crosslens.models.training.footage import Clips, Footage, shuffled_batches
from crosslens.models.training.joint_batches import own_share
from crosslens.models.training.loop import Method, Plan, seeded
from crosslens.models.training.moco import METHODS, Projected, Views
from crosslens.models.training.options import MocoOptions
from crosslens.models.training.requirements import process_count
from crosslens.models.training.series import Histories, Series

_SMALLEST_AREA = 0.2
_HEAD_HIDDEN, _HEAD_LATENT = 512, 128
_VIEW_SIDE = 224
_CENTRED_ON = 2000

Trained = tuple[Bundle, Histories]


@dataclass(frozen=True)
class MocoRun:
    backbone: BackboneId
    hashes: NDArray[np.uint64]
    """Of the items, in their order."""
    options: MocoOptions
    device: str
    checkpoints: Path
    progress: Callable[[int, int], None]

    def fit_encoder(self, footage: Footage, start: PictureNetwork) -> Trained:
        side = crop_side(start.shape.side)

        def views(items: Tensor) -> Iterator[Clips]:
            for _ in range(2):
                yield footage.random_clips(items, side, self.options.augment, _SMALLEST_AREA)

        history = self._train(start, start.shape.dimension, views)
        sample = np.random.default_rng(0).permutation(len(footage))[:_CENTRED_ON]
        if self.options.pretrained and history:
            # Published weights answer whole pictures very differently from the small crops.
            parts = np.array_split(sample, -(-len(sample) // 32))
            update_bn(map(footage.first_frames, parts), start)
        start.centre = footage.features(start, sample).mean(dim=0)
        return self._bundle(start.tensors(), history, start.shape)

    def fit_head(self, vectors: Vectors) -> Trained:
        """`vectors` is (items, views, the backbone's dimension)."""
        _, count, width = vectors.shape
        mean = vectors.mean(axis=(0, 1))
        spread = np.sqrt(vectors.var(axis=(0, 1)).mean()) + 1e-6
        inputs = torch.from_numpy((vectors - mean) / spread)

        def views(items: Tensor) -> Iterator[Clips]:
            first, share = torch.randint(count, items.shape), own_share(len(items))
            for view in (first, (first + torch.randint(1, count, items.shape)) % count):
                yield Clips(inputs[items[share], view[share]], torch.ones_like(items[share]))

        with seeded(self.options.seed):
            hidden, output = nn.Linear(width, _HEAD_HIDDEN), nn.Linear(_HEAD_HIDDEN, _HEAD_LATENT)
        head = nn.Sequential(hidden, nn.ReLU(), output)
        history = self._train(head, _HEAD_LATENT, views)
        head.requires_grad_(False)
        # Standardising the input and centring the output are folded into the two layers.
        first_layer = hidden.weight.numpy() / spread
        layers = {
            "image.hidden": first_layer,
            "image.hidden_bias": hidden.bias.numpy() - first_layer @ mean,
            "image.output": output.weight.numpy(),
            "image.output_bias": (output.bias - head(inputs[:, 0]).mean(dim=0)).numpy(),
        }
        return self._bundle(layers, history)

    def _train(self, encoder: nn.Module, width: int, views: Views) -> list[Record]:
        """Trains `encoder` in place."""
        options, count, processes = self.options, len(self.hashes), process_count()
        smallest = len(shuffled_batches(count, options.batch_size)[-1])
        if smallest < processes:
            raise InputError(f"{processes} processes cannot share a batch of {smallest}.")

        def build() -> Method:
            query = Projected(encoder, width, options.projection)
            return METHODS[options.negatives](query, views, count, options).to(self.device)

        settings = self.backbone.fingerprint + options.model_dump_json()
        deciding = settings.encode(), self.hashes.tobytes()
        series = Series(self.checkpoints, deciding, options.epochs, self.progress)
        checkpoint = series.checkpoint()
        plan = Plan(
            options.epochs, options.learning_rate, options.seed, checkpoint, cosine_decay=True
        )
        series.train(options.negatives, build, plan)
        encoder.cpu()
        return series.histories[options.negatives]

    def _bundle(
        self, tensors: dict[str, Any], history: list[Record], encoder: EncoderShape | None = None
    ) -> Trained:
        options = self.options
        blend = Blend(backbone=0, latent=1) if options.latent_only else Blend(latent=options.blend)
        manifest = Manifest(
            method="moco",
            backbone=self.backbone,
            blends={"image>image": blend},
            classes=[],
            encoder=encoder,
            training={"options": options.model_dump(), "items": len(self.hashes)},
        )
        heads = Heads(tensors | {TRAINED_PICTURES: self.hashes})
        return Bundle(manifest, heads), {options.negatives: history} if history else {}


def starting_network(architecture: str, options: MocoOptions) -> PictureNetwork:
    with seeded(options.seed):
        return PictureNetwork(architecture, options.side, options.pretrained)


def fixed_view(thumbnail: bytes, number: int, kinds: Collection[str]) -> bytes:
    """A picture file, the same in every run, so that the backbone's vector of it can be cached."""
    seed = int.from_bytes(hashlib.sha256(thumbnail + bytes([number])).digest()[:8])
    pixels = torch.from_numpy(square_pixels(thumbnail, THUMBNAIL_SIDE)[None])
    generator = torch.Generator().manual_seed(seed)
    view = augment(pixels, torch.tensor([1]), _VIEW_SIDE, kinds, _SMALLEST_AREA, generator)
    Image.fromarray(view[0].permute(1, 2, 0).round().byte().numpy()).save(
        file := io.BytesIO(), "BMP"
    )
    return file.getvalue()
