"""Image-text matching (ITM): train the fusion network to tell pairs from hard negatives."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.arrays import Vectors
from crosslens.models.examples import Dataset
from crosslens.models.fusion import fusion_shapes, match_logits
from crosslens.models.statistics import spread
from crosslens.models.training.loop import Method
from crosslens.models.training.pairs import owners_of

_BATCH_SIZE = 256
_TEMPERATURE = 0.02


def hard_negatives(similarities: Tensor, matching: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that have a negative, and one for each: the more similar, the more likely."""
    rows = (~matching).any(dim=1).nonzero()[:, 0]
    logits = (similarities / _TEMPERATURE).masked_fill(matching, -torch.inf)[rows]
    return rows, logits.softmax(dim=1).multinomial(1)[:, 0]


class Itm(Method):
    """The network's logit is added to the backbone's, so it learns what the backbone misses."""

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        shapes = fusion_shapes(data["image"].vectors.shape[1])
        self.weights = nn.ParameterDict()
        for name, shape in shapes.items():
            scale = shape[0] ** -0.5 / 2 if len(shape) == 2 else 0
            self.weights[name] = nn.Parameter(scale * torch.randn(shape))
        self._texts, self._pictures = (torch.from_numpy(data[m].vectors) for m in ("text", "image"))
        self._owners = torch.from_numpy(owners_of(data))
        self._wordings = torch.from_numpy(np.unique(data["text"].hashes, return_inverse=True)[1])
        self._standards = {
            str(m): (torch.from_numpy(each.vectors.mean(axis=0)), spread(each.vectors))
            for m, each in data.items()
        }
        own = torch.linalg.vecdot(self._texts, self._pictures[self._owners])
        self.offset = nn.Parameter(-own.mean() / _TEMPERATURE)

    def batches(self) -> Iterator[Tensor]:
        yield from torch.randperm(len(self._texts)).split(_BATCH_SIZE)

    def losses(self, batch: Tensor) -> dict[str, Tensor]:
        owners, wordings = self._owners[batch], self._wordings[batch]
        texts, pictures = self._texts[batch], self._pictures[owners]
        similarities = texts @ pictures.T
        matching = (owners[:, None] == owners) | (wordings[:, None] == wordings)
        own = torch.arange(len(batch))
        text_rows, wrong_pictures = hard_negatives(similarities, matching)
        picture_rows, wrong_texts = hard_negatives(similarities.T, matching)
        t, v = (
            torch.cat([own, text_rows, wrong_texts]),
            torch.cat([own, wrong_pictures, picture_rows]),
        )
        logits = match_logits(self._folded(), texts[t], pictures[v], torch.softmax)
        logits = logits + similarities[t, v] / _TEMPERATURE + self.offset
        return {"matching": functional.binary_cross_entropy_with_logits(logits, (t == v).float())}

    def _folded(self) -> dict[str, Tensor]:
        """With the inputs' centring and scaling folded into the first layers."""
        weights = dict(self.weights.items())
        for name, (centre, scale) in self._standards.items():
            weights[name] = weights[name] / scale
            weights[f"{name}_bias"] = weights[f"{name}_bias"] - centre @ weights[name]
        return weights

    def tensors(self) -> dict[str, Vectors]:
        return {f"fusion.{name}": each.detach().numpy() for name, each in self._folded().items()}
