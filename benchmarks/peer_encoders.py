"""Pictures a second for the do-it-yourself peers, from files to a FAISS index, start-up aside."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import faiss
import numpy as np
import onnxruntime
import open_clip
import torch
from PIL import Image

from crosslens.models.devices import usable_cores

SECONDS = 30


def peer_rates(weights: Path, pictures: list[Path], work: Path) -> dict[str, float]:
    model, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{weights}")
    tower, exported = model.visual.eval(), work / "image.onnx"
    example = torch.zeros(2, 3, 224, 224)
    batch = {"pixels": {0: "batch"}}
    torch.onnx.export(
        tower, (example,), exported, input_names=["pixels"], dynamic_axes=batch, dynamo=False
    )

    def rate(encode: Callable[[torch.Tensor], Any], batch_size: int, workers: int = 1) -> float:
        def vectors(start: int) -> Any:
            files = pictures[start : start + batch_size]
            return encode(torch.stack([preprocess(Image.open(file)) for file in files]))

        encode(example[:1])
        index, started = faiss.IndexFlatIP(768), time.perf_counter()
        starts = range(0, len(pictures), batch_size)
        in_time = lambda start: vectors(start) if time.perf_counter() < started + SECONDS else None  # noqa: E731
        with ThreadPoolExecutor(workers) as pool:
            for found in pool.map(in_time, starts):
                if found is not None:
                    index.add(np.asarray(found))
        return index.ntotal / (time.perf_counter() - started)

    def with_bf16(pixels: torch.Tensor) -> Any:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            return tower(pixels).float()

    def with_onnx(threads: int) -> Callable[[torch.Tensor], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(exported, options)
        return lambda pixels: session.run(None, {"pixels": pixels.numpy()})[0]

    cores = usable_cores()
    return {
        "open_clip, bf16 autocast": rate(with_bf16, 4),
        "ONNX Runtime fp32, batches of 8": rate(with_onnx(cores), 8),
        "ONNX Runtime fp32, a stream a core": rate(with_onnx(1), 1, cores),
    }
