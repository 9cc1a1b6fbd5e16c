"""Full fine-tuning: a copy of a bundle's encoder, with a linear classifier, learns the classes."""

import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from crosslens.models.picture_network import PictureNetwork
from crosslens.models.probes import Labels
from crosslens.models.training.checkpoints import Record
from crosslens.models.training.footage import Footage, shuffled_batches
from crosslens.models.training.loop import Method, Plan, train

_BATCH_SIZE = 32
_LEARNING_RATE = 1e-3
_SMALLEST_AREA = 0.3


class Classifier(Method):
    def __init__(self, start: PictureNetwork, footage: Footage, targets: Tensor) -> None:
        super().__init__()
        self.encoder, self._footage, self._targets = deepcopy(start), footage, targets
        self.output = nn.Linear(start.shape.dimension, int(targets.max()) + 1)

    def batches(self) -> Iterator[Tensor]:
        return iter(shuffled_batches(len(self._targets), _BATCH_SIZE))

    def losses(self, batch: Tensor) -> dict[str, Tensor]:
        clips = self._footage.random_clips(batch, self.encoder.shape.side, ["crop"], _SMALLEST_AREA)
        logits = self.output(clips.through(self.encoder))
        return {"classes": cross_entropy(logits, self._targets[batch])}


def fine_tuned(
    start: PictureNetwork,
    footage: Footage,
    labels: Labels,
    epochs: int,
    seed: int,
    progress: Callable[[int, int], None],
) -> Labels:
    """`labels` are those of the footage's first items. The result has a class for each other."""

    def after_epoch(_: Method, epoch: int) -> Record:
        progress(epoch, epochs)
        return {}

    classes, targets = np.unique(labels, return_inverse=True)
    build = partial(Classifier, start, footage, torch.tensor(targets))
    progress(0, epochs)
    with tempfile.TemporaryDirectory(prefix="crosslens-") as folder:
        plan = Plan(epochs, _LEARNING_RATE, seed, Path(folder, "checkpoint"), cosine_decay=True)
        model, _ = train(build, plan, after_epoch)
    asked = footage.features(model.encoder, np.arange(len(labels), len(footage)))
    return classes[model.output(asked).argmax(dim=1).numpy()]
