"""A slowly moving copy of an encoder, and a queue of what it made (He et al. 2020)."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def follow(key: nn.Module, query: nn.Module, momentum: float) -> None:
    """theta_k = m * theta_k + (1 - m) * theta_q"""
    for theta_k, theta_q in zip(key.parameters(), query.parameters(), strict=True):
        if theta_q.requires_grad:
            theta_k.lerp_(theta_q, 1 - momentum)


class Queue(nn.Module):
    """The last `size` vectors, each with the id of what it shows. It is saved in checkpoints."""

    vectors: Tensor
    ids: Tensor
    pushed: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(size, width))
        self.register_buffer("ids", torch.zeros(size, dtype=torch.long))
        self.register_buffer("pushed", torch.tensor(0))

    def contents(self) -> tuple[Tensor, Tensor]:
        """Vectors and ids so far, in no order. A later push overwrites them."""
        count = int(self.pushed)
        return self.vectors[:count], self.ids[:count]

    @torch.no_grad()
    def push(self, vectors: Tensor, ids: Tensor) -> None:
        """A batch may have any size."""
        if not (size := len(self.ids)):
            return
        places = (self.pushed + torch.arange(len(ids), device=ids.device))[-size:] % size
        self.vectors[places], self.ids[places] = vectors[-size:].float(), ids[-size:]
        self.pushed += len(ids)
