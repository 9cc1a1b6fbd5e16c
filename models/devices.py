"""Which processor to use. Where there is no NVIDIA driver, finding out does not import torch."""

import ctypes
import os
import sys

from crosslens.corpus.errors import InputError
from crosslens.models.settings import Settings


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def wants_cpu(settings: Settings) -> bool:
    """Naming a runtime, and no device, means the CPU."""
    names_runtime = settings.device == "auto" and "runtime" in settings.model_fields_set
    return settings.device == "cpu" or names_runtime


def chosen_device(settings: Settings) -> str:
    """As torch names it."""
    if wants_cpu(settings):
        return "cpu"
    if settings.device == "auto":
        return "cuda" if _count_gpus() else "cpu"
    if int(settings.device.partition(":")[2] or 0) >= _count_gpus():
        raise InputError(f"torch finds no GPU {settings.device} here; try --device cpu.")
    return settings.device


def _count_gpus() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
