"""A network with batch normalisation, run on one batch by several processes together.

Its rows are not independent, so `distributed.in_shares` will not do. torch's SyncBatchNorm runs on
GPUs only, and would drop the activation inside timm's own layers.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.functional import batch_norm, pad
from torch.overrides import TorchFunctionMode


def own_share(count: int) -> slice:
    """Which of a batch's items this process encodes."""
    if not distributed.is_initialized():
        return slice(None)
    rank, processes = distributed.get_rank(), distributed.get_world_size()
    return slice(rank * count // processes, (rank + 1) * count // processes)


def jointly(encode: Callable[[], Tensor]) -> Tensor:
    """`encode` gives the rows of this process's share. The result has those of all, in order."""
    if not distributed.is_initialized():
        return encode()
    with _JointStatistics():
        own = encode()
    rank, sizes = (
        distributed.get_rank(),
        torch.zeros(distributed.get_world_size(), dtype=torch.long),
    )
    sizes[rank] = len(own)
    distributed.all_reduce(sizes)
    return _summed(pad(own, (0, 0, int(sizes[:rank].sum()), int(sizes[rank + 1 :].sum()))))


class _Sum(torch.autograd.Function):
    """Over the processes. Gradients are summed too, and the loop later averages them."""

    @staticmethod
    def forward(_: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, gradients[0])


_summed = _Sum.apply


class _JointStatistics(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_replaced = func is batch_norm and kwargs["training"]
        return (_joint_batch_norm if is_replaced else func)(*args, **kwargs or {})


def _joint_batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    x = x.movedim(1, -1)
    rows = x.flatten(0, -2)
    totals = _summed(torch.cat([rows.sum(dim=0), rows.new_tensor([len(rows)])]))
    count = totals[-1].detach()
    mean = totals[:-1] / count
    variance = _summed((rows - mean).square().sum(dim=0)) / count
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    x = (x - mean) * (variance + eps).rsqrt()
    x = x if weight is None else x * weight
    return (x if bias is None else x + bias).movedim(-1, 1)
