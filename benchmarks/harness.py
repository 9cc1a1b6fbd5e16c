"""What the benchmarks share: timing, memory, and Markdown tables."""

import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from crosslens.corpus.samples import sample_paths

CROSSLENS = [sys.executable, "-P", "-m", "crosslens"]


def run_timed(*command: Any) -> tuple[float, float]:
    """Seconds for the whole process, and its peak memory in MB, mapped files aside."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, own_memory(process))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"Failed: {' '.join(map(str, command))}")
    return time.perf_counter() - started, peak / 1e6


def own_memory(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - memory.shared


def median_ms(call: Callable[[Any], object], inputs: Iterable[Any]) -> tuple[float, list[Any]]:
    times, results = [], []
    for each in inputs:
        started = time.perf_counter()
        results.append(call(each))
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times)), results


def large_photo(format: str) -> bytes:
    photo = np.asarray(Image.open(sample_paths()[0]).resize((4000, 3000), Image.Resampling.BICUBIC))
    grainy = (photo + np.random.default_rng(0).normal(0, 3, photo.shape)).clip(0, 255)
    Image.fromarray(grainy.astype(np.uint8)).save(
        output := io.BytesIO(), format, quality=90 if format == "JPEG" else 50
    )
    return output.getvalue()


def captions_of(folder: Path) -> list[str]:
    """Distinct, and shuffled, so that no query repeats."""
    lines = (folder / "captions.tsv").read_text("utf-8").splitlines()[1:]
    return (
        np.random.default_rng(0)
        .permutation(sorted({each.split("\t")[1] for each in lines}))
        .tolist()
    )


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
