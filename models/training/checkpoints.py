"""A run's weights, optimiser and history after its last whole epoch, as one safetensors file."""

import json
import logging
import math
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from crosslens.models.files import atomically

log = logging.getLogger(__name__)

Record = dict[str, Any]
"""Of one epoch."""

_SECONDS_BETWEEN_WRITES = 2


class Checkpoint:
    """Writing can take as long as a short epoch, so those wait in memory, until `close` at most."""

    def __init__(self, file: Path, method: nn.Module, optimiser: Optimizer) -> None:
        self._file, self._method, self._optimiser = file, method, optimiser
        self._written_at = -math.inf
        self._waiting: tuple[dict[str, Tensor], str] | None = None

    def resume(self) -> list[Record]:
        if not self._file.exists():
            return []
        weights: dict[str, Tensor] = {}
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in load_file(self._file).items():
            owner, _, name = key.partition("/")
            if owner == "method":
                weights[name] = tensor
            else:
                number, _, name = name.partition("/")
                state[int(number)][name] = tensor
        self._method.load_state_dict(weights)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": dict(state)})
        with safe_open(self._file, "pt") as opened:
            history = json.loads(opened.metadata()["history"])
        log.info("Resuming after epoch %d.", len(history))
        return history

    def keep(self, history: list[Record]) -> None:
        tensors = {f"method/{name}": each for name, each in self._method.state_dict().items()}
        for number, state in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{name}": each for name, each in state.items()}
        if time.monotonic() < self._written_at + _SECONDS_BETWEEN_WRITES:
            copies = {name: each.clone() for name, each in tensors.items()}
            self._waiting = copies, json.dumps(history)
        else:
            self._write(tensors, json.dumps(history))

    def close(self) -> None:
        if self._waiting:
            self._write(*self._waiting)

    def _write(self, tensors: dict[str, Tensor], history: str) -> None:
        self._written_at, self._waiting = time.monotonic(), None
        with atomically(self._file) as scratch:
            save_file(tensors, scratch, {"history": history})
