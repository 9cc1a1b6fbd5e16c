"""Towers on a GPU, in half precision wherever that agrees with float32."""

import copy
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from crosslens.corpus.errors import ModelError
from crosslens.models.arrays import Vectors, unit
from crosslens.models.devices import usable_cores
from crosslens.models.torch_runtime import MODULES
from crosslens.models.towers import Checked, Input, Tower, agrees

_PRECISIONS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
_LARGEST_BATCH = 128
_BATCHES_ON_DEVICE = 2
_SHARE_OF_FREE_MEMORY = 0.5


class GpuTower(Tower):
    """Each caller's thread has a CUDA stream, so one batch is copied while another is computed.

    `streams` is the number of cores, since that many callers can decode side by side.
    """

    def __init__(self, module: nn.Module, device: str, threads: int | None) -> None:
        super().__init__()
        # With its number: a bare "cuda" is this process's own GPU here, but GPU 0 on other threads.
        self._device = torch.empty(0, device=device).device
        self._module = module.to(self._device).eval()
        self.batch_size, self.streams = _LARGEST_BATCH, threads or usable_cores()
        self._on_device = threading.Semaphore(_BATCHES_ON_DEVICE)
        self._of_thread = threading.local()
        torch.get_device_module(device).synchronize(device)  # Other streams will read the weights.

    def encode(self, inputs: Sequence[Input]) -> Vectors:
        while True:
            size = self.batch_size
            try:
                return unit(np.concatenate(list(map(self._run, self._batches(inputs)))))
            except torch.OutOfMemoryError:
                if size == 1:
                    raise ModelError("The GPU is out of memory; try --device cpu.") from None
                self.batch_size = size // 2

    def _encode_now(self, inputs: Sequence[Input]) -> Vectors:
        return self.encode(inputs)

    def _run(self, batch: Input) -> Vectors:
        backend = torch.get_device_module(self._device)
        if not hasattr(self._of_thread, "stream"):
            self._of_thread.stream = backend.Stream(self._device)
        host = torch.from_numpy(batch)
        host = host.pin_memory() if self._device.type == "cuda" else host
        with self._on_device, torch.inference_mode(), backend.stream(self._of_thread.stream):
            return self._module(host.to(self._device, non_blocking=True)).float().cpu().numpy()

    def fit_batch_to_memory(self, example: Input) -> None:
        torch.cuda.reset_peak_memory_stats(self._device)
        before = torch.cuda.memory_allocated(self._device)
        self.encode([example] * 4)
        each = max(torch.cuda.max_memory_allocated(self._device) - before, 1) / 4
        room = _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(self._device)[0]
        self.batch_size = int(np.clip(room / each / _BATCHES_ON_DEVICE, 1, _LARGEST_BATCH))


def load_towers(
    clip: Any, examples: dict[str, list[Input]], device: str, threads: int | None
) -> Checked:
    """The towers at the lowest precision that passes the check, and the check's outcome."""

    def towers_at(dtype: torch.dtype) -> dict[str, GpuTower]:
        cast = copy.deepcopy(clip).to(dtype)
        return {name: GpuTower(wrap(cast), device, threads) for name, wrap in MODULES.items()}

    expected = {
        name: each.encode(examples[name]) for name, each in towers_at(torch.float32).items()
    }
    for precision, dtype in _PRECISIONS.items():
        towers = towers_at(dtype)
        cosines = {
            name: np.vecdot(tower.encode(examples[name]), expected[name])
            for name, tower in towers.items()
        }
        if all(map(agrees, cosines.values())):
            for name, tower in towers.items():
                tower.fit_batch_to_memory(examples[name][0])
            return towers, {
                name: {"precision": precision, "cosine": float(each.mean())}
                for name, each in cosines.items()
            }
    raise ModelError("The model gives no stable answer on this GPU; try --device cpu.")
