"""A small network a modality, from the backbone's cached vectors into one latent space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.arrays import Modality, Vectors
from crosslens.models.examples import Dataset, Examples
from crosslens.models.statistics import spread
from crosslens.models.training.srcl import Encoders

_HIDDEN = 256


class _StandardisedLinear(nn.Linear):
    """Trains on centred and scaled vectors, and serves on them as they are."""

    def __init__(self, sample: Vectors, width: int) -> None:
        super().__init__(sample.shape[1], width)
        self._centre, self._spread = torch.from_numpy(sample.mean(axis=0)), spread(sample)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward((input - self._centre) / self._spread)

    def folded(self) -> tuple[Tensor, Tensor]:
        weight = self.weight / self._spread
        return weight, self.bias - weight @ self._centre


class Adapters(Encoders):
    width = 126  # With an item's two corrections, 128 more dimensions.
    temperature = 0.05

    def __init__(self, data: Dataset) -> None:
        super().__init__()
        self._layers = {
            modality: (_StandardisedLinear(each.vectors, _HIDDEN), nn.Linear(_HIDDEN, self.width))
            for modality, each in data.items()
        }
        self.layers = nn.ModuleList(layer for both in self._layers.values() for layer in both)

    def forward(self, modality: Modality, examples: Examples) -> Tensor:
        hidden, output = self._layers[modality]
        return functional.normalize(output(hidden(torch.from_numpy(examples.vectors)).relu()))

    def tensors(self) -> dict[str, Vectors]:
        """As `Heads.latent` reads them."""
        names = ("hidden", "hidden_bias", "output", "output_bias")
        return {
            f"{modality}.{name}": tensor.detach().numpy()
            for modality, (hidden, output) in self._layers.items()
            for name, tensor in zip(names, (*hidden.folded(), *output.parameters()), strict=True)
        }
