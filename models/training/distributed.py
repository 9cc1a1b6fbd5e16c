"""Training in several processes, under `torchrun`. In one process, all this does nothing.

Every process runs the same program from the same seed, and so draws the same batch. Each encodes
only its share of it and gathers the rest, so all see the whole batch's negatives.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

from crosslens.corpus.errors import InputError
from crosslens.models.training.requirements import process_count

_LONGEST_WAIT = timedelta(days=1)  # The first process may be encoding a whole data set.


@contextmanager
def process_group(device: str) -> Iterator[None]:
    """Join the other processes. From here on, "cuda" is this one's own GPU."""
    if process_count() == 1:
        yield
        return
    if device != "cpu":
        local = int(os.environ["LOCAL_WORLD_SIZE"])
        if local > (gpus := torch.cuda.device_count() if device == "cuda" else 1):
            raise InputError(
                f"{local} processes on one machine need a GPU each, and the device {device} gives "
                f"{gpus}; lower --nproc-per-node, or give --device cpu."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) if device == "cuda" else device)
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def is_first() -> bool:
    """Only the first process writes. The others must be able to read what it wrote."""
    return not distributed.is_initialized() or distributed.get_rank() == 0


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.all_reduce(torch.zeros(1))


@contextmanager
def first_goes_ahead() -> Iterator[None]:
    """The others run the block once the first process has, and so find its results cached."""
    if not is_first():
        wait_for_all()
    yield
    if is_first():
        wait_for_all()


def in_shares(encode: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """`encode(arange(count))`, which must treat each row alone, split among the processes."""
    if not distributed.is_initialized():
        return encode(torch.arange(count))
    rank, processes = distributed.get_rank(), distributed.get_world_size()
    size = -(-count // processes)
    # Shares must be of one size, so the last row is repeated; the copies are dropped below.
    own = encode(torch.arange(rank * size, (rank + 1) * size).clamp(max=count - 1))
    if own.requires_grad:
        # The shares' gradients should add up, and `average_gradients` will divide them.
        own.register_hook(lambda gradient: gradient * processes)
    shares = [torch.empty_like(own) for _ in range(processes)]
    distributed.all_gather(shares, own.detach())
    shares[rank] = own
    return torch.cat(shares)[:count]


def average_gradients(parameters: Iterable[Tensor], batches: int = 1) -> None:
    """Over the processes, and over the batches whose gradients have accumulated."""
    processes = distributed.get_world_size() if distributed.is_initialized() else 1
    if processes * batches == 1:
        return
    for gradient in (each.grad for each in parameters if each.grad is not None):
        if processes > 1:
            distributed.all_reduce(gradient)
        gradient /= processes * batches
