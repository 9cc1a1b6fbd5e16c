"""All but the last two tests run the GPU's code on the CPU, where half precision is emulated."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from crosslens import InputError
from crosslens.models.backbone import load_backbone
from crosslens.models.devices import chosen_device
from crosslens.models.gpu_runtime import GpuTower, load_towers
from crosslens.models.settings import load_settings
from crosslens.models.torch_runtime import load_clip
from crosslens.models.weights import find_weights
from support import picture


@pytest.fixture
def clip(tiny_folder):
    return load_clip(find_weights(str(tiny_folder), load_settings().cache))


@pytest.fixture
def examples(tiny):
    return {
        "image": [tiny.backbone.resize(picture(n)) for n in range(6)],
        "text": [tiny.backbone.load_tokenizer()(f"text {n}")[0] for n in range(6)],
    }


@pytest.fixture
def towers_of(monkeypatch):
    monkeypatch.setattr(GpuTower, "fit_batch_to_memory", lambda *_: None)  # It asks CUDA.
    return lambda clip, examples: load_towers(clip, examples, "cpu", None)


def test_half_precision_agrees_with_the_cpu_path(tiny, clip, examples, towers_of):
    towers, checks = towers_of(clip, examples)
    assert {each["precision"] for each in checks.values()} == {"f16"}
    for name, ours in (("image", tiny.backbone.image_tower), ("text", tiny.backbone.text_tower)):
        with ThreadPoolExecutor(3) as pool:
            vectors = np.array(list(pool.map(towers[name].encode_query, examples[name])))
        assert np.vecdot(vectors, ours.encode(examples[name])).min() > 0.995


def test_a_model_that_overflows_float16_gets_a_wider_type(clip, examples, towers_of):
    clip.visual.proj.data *= 1e6
    assert towers_of(clip, examples)[1]["image"]["precision"] == "bf16"


def test_batches_shrink_until_they_fit():
    class Cramped(torch.nn.Module):
        def forward(self, rows):
            if len(rows) > 20:
                raise torch.OutOfMemoryError
            return rows

    tower, rows = GpuTower(Cramped(), "cpu", None), np.eye(100, dtype=np.float32)
    assert np.array_equal(tower.encode(list(rows)), rows) and tower.batch_size == 16


def test_a_gpu_that_is_not_there_is_named():
    assert chosen_device(load_settings(runtime="torch")) == "cpu"
    with pytest.raises(InputError, match="no GPU cuda:99"):
        chosen_device(load_settings(device="cuda:99"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_real_gpu_agrees_with_the_cpu(tiny):
    pictures = [picture(n) for n in range(300)]
    on_gpu, on_cpu = (
        load_backbone(
            tiny.backbone.id, load_settings(device=device, runtime="torch")
        ).encode_pictures(pictures)
        for device in ("cuda", "cpu")
    )
    assert np.vecdot(on_gpu, on_cpu).min() > 0.995


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two NVIDIA GPUs")
def test_other_threads_use_the_gpu_that_the_process_chose():
    with torch.cuda.device(1):
        tower = GpuTower(torch.nn.Linear(4, 4), "cuda", None)
    rows = list(np.eye(4, dtype=np.float32))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(tower.encode, rows).result().shape == (4, 4)
