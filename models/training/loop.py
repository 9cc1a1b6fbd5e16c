"""The one training loop: seeded, resumable after any epoch, and keeping its loss curves."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.corpus.errors import InputError
from crosslens.models.training.checkpoints import Checkpoint, Record
from crosslens.models.training.distributed import average_gradients, is_first


class Method(nn.Module, ABC):
    """Keep whatever must survive an interruption, such as a queue, in parameters or buffers."""

    progress: float = 0
    """The loop moves it from 0 to 1 over the planned epochs."""

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """One epoch. Draw random numbers from torch's global generator, which the loop seeds."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """The terms of the objective, before their weights."""

    def weight(self, name: str, progress: float) -> float:
        """`progress` runs from 0 to 1 over the planned epochs."""
        return 1

    def after_step(self) -> None:
        """The optimiser has moved the parameters."""

    def optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        trained = [each for each in self.parameters() if each.requires_grad]
        return torch.optim.Adam(trained, learning_rate, fused=True)


@dataclass(frozen=True)
class Plan:
    epochs: int
    learning_rate: float
    seed: int
    checkpoint: Path
    """Name it after the data and settings: whatever is found there is resumed."""
    stop_after: int | None = None
    cosine_decay: bool = False
    """Of the learning rate, an epoch at a time."""
    accumulate: int = 1
    """Batches whose gradients make one step."""


def train(
    build: Callable[[], Method],
    plan: Plan,
    after_epoch: Callable[[Any, int], Record],
) -> tuple[Any, list[Record]]:
    """The trained method, and for each epoch its mean losses with what `after_epoch` returned."""
    with seeded(plan.seed):
        method = build()
        optimiser = method.optimiser(plan.learning_rate)
        with closing(Checkpoint(plan.checkpoint, method, optimiser)) as checkpoint:
            history = checkpoint.resume()
            for epoch in range(len(history) + 1, (plan.stop_after or plan.epochs) + 1):
                # A seed an epoch makes a resumed run equal to an unbroken one.
                torch.manual_seed(plan.seed * 100_003 + epoch)
                method.progress = (epoch - 1) / plan.epochs
                decay = (1 + math.cos(math.pi * method.progress)) / 2 if plan.cosine_decay else 1
                for group in optimiser.param_groups:
                    group["lr"] = plan.learning_rate * decay
                losses = _epoch(method.train(), optimiser, plan.accumulate)
                measured = after_epoch(method.eval(), epoch)
                history.append({"epoch": epoch, "losses": losses, **measured})
                if is_first():
                    checkpoint.keep(history)
    return method.eval(), history


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def _epoch(method: Method, optimiser: torch.optim.Optimizer, accumulate: int) -> dict[str, float]:
    def step(batches: int) -> None:
        average_gradients(method.parameters(), batches)
        optimiser.step()
        optimiser.zero_grad()
        method.after_step()

    seen, progress, waiting = defaultdict(list), method.progress, 0
    for batch in method.batches():
        losses = method.losses(batch)
        total = torch.stack([method.weight(name, progress) * each for name, each in losses.items()])
        if not total.isfinite().all():
            raise InputError("Training diverged; try a lower --learning-rate.")
        total.sum().backward()
        if not (waiting := (waiting + 1) % accumulate):
            step(accumulate)
        for name, loss in losses.items():
            seen[name].append(loss.item())
    if waiting:
        step(waiting)
    return {name: sum(values) / len(values) for name, values in seen.items()}
