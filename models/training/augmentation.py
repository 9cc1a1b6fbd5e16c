"""Random views of a batch of pictures, as a few matrix products.

Cropping, flipping, resizing and blurring are each linear along rows and along columns, and colour
jitter is linear in the channels. The ranges are MoCo v2's.
"""

import math
from collections.abc import Collection

import torch
from torch import Tensor

_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = _TO_YIQ.inverse()
_JITTER, _HUE = 0.4, 0.1
_WIDEST_BLUR = 2 / 224


def augment(
    pixels: Tensor,
    lengths: Tensor,
    side: int,
    kinds: Collection[str],
    smallest_area: float = 0.2,
    generator: torch.Generator | None = None,
    share: slice = slice(None),
) -> Tensor:
    """From (frames, 3, height, width) to (frames, 3, side, side), with levels 0 to 255.

    `lengths` divides the frames into clips, and a clip's frames are all changed alike. `pixels`
    may hold only a `share` of the clips, which are then changed as they would be among all.
    """

    def uniform(low: float, high: float) -> Tensor:
        drawn = torch.empty(len(lengths)).uniform_(low, high, generator=generator)
        return drawn[share].repeat_interleave(lengths[share])

    def chance(probability: float) -> Tensor:
        return uniform(0, 1) < probability

    area = uniform(smallest_area, 1)
    ratio = uniform(math.log(3 / 4), math.log(4 / 3)).exp()
    extents = [(area * each).sqrt().clamp(max=1) for each in (1 / ratio, ratio)]
    rows, columns = (
        _resampling(size, side, uniform(0, 1), extent if "crop" in kinds else extent**0)
        for size, extent in zip(pixels.shape[2:], extents, strict=True)
    )
    if "crop" in kinds:
        columns = torch.where(chance(0.5)[:, None, None], columns.flip(1), columns)
    if "blur" in kinds:
        blur = _blurring(side, side * uniform(0, _WIDEST_BLUR) * chance(0.5))
        rows, columns = blur @ rows, blur @ columns
    views = rows[:, None] @ (pixels.flatten(1, 2).float() @ columns.mT).unflatten(1, (3, -1))
    if "colour" not in kinds:
        return views
    jittered = chance(0.8)
    brightness, contrast, saturation = (1 + jittered * uniform(-_JITTER, _JITTER) for _ in range(3))
    turn = 2 * math.pi * jittered * uniform(-_HUE, _HUE)
    return _recoloured(views, brightness, contrast, saturation * ~chance(0.2), turn)


def _resampling(size: int, side: int, place: Tensor, extent: Tensor) -> Tensor:
    """(n, side, size): bilinear, antialiased weights for an `extent` of an axis, at a `place`."""
    step = (extent * size / side)[:, None]
    centres = (place * (1 - extent) * size)[:, None] + step * (torch.arange(side) + 0.5)
    distances = (centres[..., None] - (torch.arange(size) + 0.5)).abs_()
    weights = (step.clamp(min=1)[..., None] - distances).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _blurring(side: int, sigma: Tensor) -> Tensor:
    """(n, side, side). The tails are cut off, since denormal numbers slow products down."""
    distances = (torch.arange(side)[:, None] - torch.arange(side)) / (sigma[:, None, None] + 1e-6)
    weights = distances.square_().clamp_(max=20).mul_(-0.5).exp_().sub_(1e-4).clamp_(min=0)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _recoloured(
    views: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, turn: Tensor
) -> Tensor:
    """Hue turns, and saturation scales, the two chroma axes of YIQ."""
    in_yiq = torch.eye(3).repeat(len(views), 1, 1)
    cos, sin = saturation * turn.cos(), saturation * turn.sin()
    in_yiq[:, 1:, 1:] = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)
    matrix = (brightness * contrast)[:, None, None] * (_FROM_YIQ @ in_yiq @ _TO_YIQ)
    offset = brightness * (1 - contrast) * (views.mean(dim=(2, 3)) @ _TO_YIQ[0])
    return offset[:, None, None].baddbmm(matrix, views.flatten(2)).clamp_(0, 255).view_as(views)
