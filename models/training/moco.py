"""Instance discrimination: two views of an item are a positive pair, and the loss is InfoNCE.

    loss = -log( exp(q.k+ / tau) / (exp(q.k+ / tau) + sum over negatives of exp(q.k- / tau)) )

The methods differ in where k comes from: the same batch (SimCLR, Chen et al. 2020), a memory bank
(Wu et al. 2018), or a momentum encoder with its queue (MoCo, He et al. 2020).
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, normalize
from torch.nn.modules.batchnorm import _BatchNorm

from crosslens.models.training.footage import Clips, shuffled_batches
from crosslens.models.training.joint_batches import jointly
from crosslens.models.training.loop import Method
from crosslens.models.training.momentum import Queue, follow
from crosslens.models.training.options import MocoOptions

PROJECTED = 128
_HIDDEN = 512
_FEWEST_FOR_STATISTICS = 4

Views = Callable[[Tensor], Iterator[Clips]]
"""From items' numbers, first one view of each of this process's share, and then another."""


def info_nce(q: Tensor, k: Tensor, negatives: Tensor, is_own: Tensor, tau: float) -> Tensor:
    """q, k: (n, d). negatives: (m, d). is_own: (n, m), true where one shows the query's item."""
    positive = (q * k).sum(dim=1, keepdim=True)
    others = (q @ negatives.T).masked_fill(is_own, -torch.inf)
    return -(torch.cat([positive, others], dim=1) / tau).log_softmax(dim=1)[:, 0].mean()


class Projected(nn.Module):
    """An encoder with a projection head, which is dropped after training."""

    def __init__(self, encoder: nn.Module, width: int, projection: str) -> None:
        super().__init__()
        self.encoder, self.projection = encoder, nn.Sequential()
        if projection == "mlp":
            self.projection.extend([nn.Linear(width, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()])
            width = _HIDDEN
        # Centred, since a drifting mean would tell a fresh positive from older negatives.
        self.projection.extend(
            [nn.Linear(width, PROJECTED), nn.BatchNorm1d(PROJECTED, affine=False)]
        )

    def forward(self, *views: Clips) -> Tensor:
        """The whole batch's vectors for one view after another, from one pass."""
        device = next(self.parameters()).device
        clips = Clips(*(torch.cat(column).to(device) for column in zip(*views, strict=True)))
        side_by_side = jointly(lambda: torch.hstack(clips.through(self.encoder).chunk(len(views))))
        return normalize(self.projection(torch.vstack(side_by_side.chunk(len(views), dim=1))))


class Discrimination(Method):
    def __init__(self, query: Projected, views: Views, count: int, options: MocoOptions) -> None:
        super().__init__()
        self.query, self._views, self._count, self._options = query, views, count, options
        self._takes_statistics = min(options.batch_size, count) >= _FEWEST_FOR_STATISTICS

    def batches(self) -> Iterator[Tensor]:
        self.query.train(self._takes_statistics)
        return iter(shuffled_batches(self._count, self._options.batch_size))

    def losses(self, batch: Tensor) -> dict[str, Tensor]:
        on_device = batch.to(next(self.parameters()).device)
        q, k, items, negatives, negative_items = self.contrast(on_device, self._views(batch))
        is_own = items[:, None] == negative_items
        return {"infonce": info_nce(q, k, negatives, is_own, self._options.temperature)}

    @abstractmethod
    def contrast(self, items: Tensor, views: Iterator[Clips]) -> tuple[Tensor, ...]:
        """Queries, their positives and their items; then negatives and their items."""


class SameBatch(Discrimination):
    def contrast(self, items: Tensor, views: Iterator[Clips]) -> tuple[Tensor, ...]:
        # In one pass, positives and negatives share batch statistics, which then give no hint.
        q = self.query(*views)
        return q, q.roll(len(items), dims=0), items.repeat(2), q, items.repeat(2)


class MemoryBank(Discrimination):
    """The positive is the item's vector from the epoch before, and so from another batch."""

    bank: Tensor

    def __init__(self, query: Projected, views: Views, count: int, options: MocoOptions) -> None:
        super().__init__(query, views, count, options)
        self.register_buffer("bank", normalize(torch.randn(count, PROJECTED)))

    def contrast(self, items: Tensor, views: Iterator[Clips]) -> tuple[Tensor, ...]:
        q = self.query(next(views))
        sample = torch.randint(self._count, [min(self._options.queue, self._count)]).to(items)
        k, negatives = self.bank[items], self.bank[sample]
        self.bank[items] = q.detach()
        return q, k, items, negatives, sample


class MomentumQueue(Discrimination):
    """Keys are normalised with the statistics of earlier batches, and never with their own.

    Otherwise a query could tell its key from the queue's by their shared batch. MoCo's own remedy,
    shuffling a batch among GPUs, needs several.
    """

    def __init__(self, query: Projected, views: Views, count: int, options: MocoOptions) -> None:
        super().__init__(query, views, count, options)
        self.key = deepcopy(query).requires_grad_(False)
        self.queue = Queue(min(options.queue, count), PROJECTED)
        for layer in self.key.modules():
            if isinstance(layer, _BatchNorm) and self._takes_statistics:
                layer.register_forward_hook(_update_statistics)

    def contrast(self, items: Tensor, views: Iterator[Clips]) -> tuple[Tensor, ...]:
        q, k = self.query(next(views)), self.key.eval()(next(views))
        self._waiting = k, items  # The backward pass still needs the queue as it is.
        return q, k, items, *self.queue.contents()

    def after_step(self) -> None:
        self.queue.push(*self._waiting)
        follow(self.key, self.query, self._options.momentum)


def _update_statistics(layer: Any, inputs: tuple[Tensor], _: Tensor) -> None:
    batch_norm(inputs[0], layer.running_mean, layer.running_var, training=True)


METHODS: dict[str, Callable[[Projected, Views, int, MocoOptions], Discrimination]] = {
    "batch": SameBatch,
    "bank": MemoryBank,
    "queue": MomentumQueue,
}
