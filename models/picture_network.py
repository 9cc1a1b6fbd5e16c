"""The torch side of a bundle's own encoder: a timm network, with its scaling and centring."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crosslens.corpus.errors import ModelError
from crosslens.models.arrays import Vectors
from crosslens.models.picture_encoder import EncoderShape

_PREFIX = "encoder."


class PictureNetwork(nn.Module):
    mean: Tensor
    std: Tensor
    centre: Tensor

    def __init__(self, architecture: str, side: int, pretrained: bool = False) -> None:
        super().__init__()
        self.body = _create(architecture, pretrained)
        for name in ("mean", "std"):
            levels = 255 * torch.tensor(self.body.pretrained_cfg[name])
            self.register_buffer(name, levels.view(-1, 1, 1))
        try:
            with torch.no_grad():
                # Two sizes, since training sees crops that are smaller than whole pictures.
                for each in (crop_side(side), side):
                    width = self.body.eval()(torch.zeros(1, 3, each, each)).shape[1]
        except (AssertionError, RuntimeError):
            raise ModelError(
                f"{architecture} cannot read pictures of {crop_side(side)} and {side} pixels; "
                "name a convolutional network, such as resnet18, or a larger --side."
            ) from None
        self.register_buffer("centre", torch.zeros(width))
        self.shape = EncoderShape(architecture=architecture, side=side, dimension=width)

    def forward(self, pixels: Tensor) -> Tensor:
        """From (n, 3, height, width), with levels 0 to 255, to (n, dimension)."""
        scaled = (pixels - self.mean) / self.std
        return self.body(scaled.contiguous(memory_format=torch.channels_last)) - self.centre

    @torch.no_grad()
    def encode(self, pixels: NDArray[np.uint8]) -> Vectors:
        return self(torch.from_numpy(pixels)).numpy()

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {_PREFIX + name: each.numpy() for name, each in self.state_dict().items()}


def crop_side(side: int) -> int:
    """Of training's random crops, in which things then look as large as in whole pictures."""
    return side * 2 // 3


def restore_network(shape: EncoderShape, tensors: dict[str, NDArray[Any]]) -> PictureNetwork:
    network = PictureNetwork(shape.architecture, shape.side)
    own = {
        name.removeprefix(_PREFIX): tensors[name] for name in tensors if name.startswith(_PREFIX)
    }
    needed = {name: each.numel() for name, each in network.state_dict().items()}
    if network.shape != shape or needed != {name: each.size for name, each in own.items()}:
        raise ModelError(f"The bundle's weights do not fit timm's {shape.architecture}.")
    network.load_state_dict({name: torch.tensor(each) for name, each in own.items()})
    return network.eval()


def _create(architecture: str, pretrained: bool) -> Any:
    import timm  # Slow to import, and a MoCo head does without it.

    if not timm.is_model(architecture):
        raise ModelError(f"timm {timm.__version__} has no architecture named {architecture!r}.")
    try:
        return timm.create_model(architecture, pretrained=pretrained, num_classes=0)
    except Exception as error:  # The hub client raises its HTTP library's errors too.
        if not pretrained:
            raise
        raise ModelError(
            f"Published weights of {architecture} could not be downloaded from the Hugging Face "
            f"hub ({type(error).__name__})."
        ) from error
