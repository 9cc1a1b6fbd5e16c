"""The CPU runtime: towers compiled ahead of time for this processor, with static shapes."""

import hashlib
import mmap
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from crosslens.models.arrays import Vectors, unit
from crosslens.models.devices import usable_cores
from crosslens.models.towers import Input, Tower

# A picture's 196 tokens fill the matrix units; a text's 64 do better in pairs.
BATCH_SIZES = {"image": 1, "text": 2}
_CONVERSION_VERSION = 2


@cache
def core() -> Any:
    return ov.Core()


def build_name() -> str:
    """Names what a compiled tower depends on: our conversion, OpenVINO and the processor."""
    processor = [
        core().get_property("CPU", name)
        for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    # Virtual machines give one name to several generations; the instruction sets differ.
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    state = repr([_CONVERSION_VERSION, ov.get_version(), processor, sorted(features.items())])
    return f"openvino-{hashlib.sha256(state.encode()).hexdigest()[:12]}"


def compiled_file(folder: Path, name: str, batch_size: int) -> Path:
    return folder / f"{name}-{batch_size}.blob"


def table_file(folder: Path, name: str) -> Path:
    return folder / f"{name}-embeddings.npy"


class _Requests:
    """A compiled model's inference requests, each lent to one thread at a time.

    Plain `infer` calls need no Python callback, with which OpenVINO can deadlock at exit.
    """

    def __init__(self, file: Path, hint: str, threads: int | None) -> None:
        options: dict[str, Any] = {"PERFORMANCE_HINT": hint}
        if threads:
            options["INFERENCE_NUM_THREADS"] = threads
            # Or every such process takes the same first cores. Importing ignores it as an option.
            core().set_property("CPU", {"ENABLE_CPU_PINNING": False})
        with file.open("rb") as opened:  # The model points into this memory, and never writes.
            self._mapped = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_COPY)
        blob = ov.Tensor(np.frombuffer(self._mapped, np.uint8), shared_memory=True)
        model = core().import_model(blob, "CPU", options)
        # The kernels have repacked the weights by now, so the file need not stay resident.
        self._mapped.madvise(mmap.MADV_DONTNEED)
        self.count: int = model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(self.count):
            self._idle.put(model.create_infer_request())

    def infer(self, inputs: list[Input]) -> Vectors:
        request = self._idle.get()
        try:
            return request.infer(inputs)[0]
        finally:
            self._idle.put(request)


class OpenVinoTower(Tower):
    """Runs a lone input on all cores, and many inputs as one stream a core."""

    def __init__(self, folder: Path, name: str, threads: int | None = None) -> None:
        super().__init__()
        self.batch_size = BATCH_SIZES[name]
        self._folder, self._name, self._threads = folder, name, threads
        self._loaded: dict[str, _Requests] = {}
        self._loading = {"LATENCY": threading.Lock(), "THROUGHPUT": threading.Lock()}
        self.streams = threads or usable_cores()
        self._pool = ThreadPoolExecutor(self.streams, f"crosslens-{name}")
        # The vocabulary's table stays on disk: a query touches a few rows of its 400 MB.
        table = table_file(folder, name)
        self._table = np.load(table, mmap_mode="r") if table.exists() else None

    def encode(self, inputs: Sequence[Input]) -> Vectors:
        padded = [*inputs, *[inputs[-1]] * (-len(inputs) % self.batch_size)]
        outputs = self._pool.map(
            lambda batch: self._infer("THROUGHPUT", batch), self._batches(padded)
        )
        return np.concatenate(list(outputs))[: len(inputs)]

    def _encode_now(self, inputs: Sequence[Input]) -> Vectors:
        if len(inputs) > self.batch_size:
            return self.encode(inputs)
        return np.concatenate([self._infer("LATENCY", input[None]) for input in inputs])

    def _infer(self, hint: str, batch: Input) -> Vectors:
        with self._loading[hint]:
            if hint not in self._loaded:
                file = compiled_file(self._folder, self._name, len(batch))
                self._loaded[hint] = _Requests(file, hint, self._threads)
        embedded = []
        if self._table is not None:
            embedded.append(self._table[batch].astype(np.float32))
            # Each row read maps its neighbours too, which would add up to the whole table.
            self._table.base.madvise(mmap.MADV_DONTNEED)
        return unit(self._loaded[hint].infer([batch, *embedded]))
