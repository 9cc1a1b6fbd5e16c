"""Both runtimes against open_clip itself."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tiny_models
from crosslens.models.backbone import load_backbone
from crosslens.models.inputs import PictureInput
from crosslens.models.settings import load_settings
from crosslens.models.weights import find_weights
from support import COMMAND, picture

PICTURES = [picture(seed, size) for seed, size in enumerate([(90, 60), (33, 71), (8, 8)])]
TEXTS = ["a dog", "Zwei Hunde, im_Schnee!", "狗", "long " * 200]


@pytest.fixture(scope="module")
def clip_folder(tmp_path_factory):
    return tiny_models.write_clip_style(tmp_path_factory.mktemp("clip"))


def test_two_first_runs_at_once_convert_once(clip_folder):
    command = [*COMMAND, "download", "--model", clip_folder]
    with ThreadPoolExecutor() as pool:
        runs = list(
            pool.map(lambda _: subprocess.run(command, capture_output=True, text=True), "ab")
        )
    assert [run.returncode for run in runs] == [0, 0], runs
    assert sum("Converting" in run.stderr for run in runs) == 1


@pytest.mark.parametrize("folder", ["tiny_folder", "clip_folder"])
@pytest.mark.parametrize(("runtime", "agreement"), [("torch", 0.99999), ("openvino", 0.995)])
def test_vectors_agree_with_open_clip(request, folder, runtime, agreement):
    import open_clip
    import torch

    folder, settings = request.getfixturevalue(folder), load_settings(runtime=runtime)
    model, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    with torch.no_grad():
        pictures = model.eval().encode_image(torch.stack(list(map(preprocess, PICTURES))), True)
        texts = model.encode_text(open_clip.get_tokenizer(f"local-dir:{folder}")(TEXTS), True)
    backbone = load_backbone(find_weights(str(folder), settings.cache).id, settings)
    lone_texts, truncated = zip(*map(backbone.encode_text_query, TEXTS), strict=True)
    for ours, theirs in [
        (backbone.encode_pictures(PICTURES), pictures),
        (list(map(backbone.encode_picture_query, PICTURES)), pictures),
        (backbone.encode_texts(TEXTS[:3]), texts[:3]),
        (lone_texts, texts),
    ]:
        similarities = np.array(ours) @ theirs.numpy().T
        assert similarities.diagonal().min() > agreement
        assert similarities.argmax(axis=1).tolist() == list(range(len(theirs)))
    assert truncated == (False, False, False, True)
    assert backbone.precision["image"]["precision"] == ("f32" if runtime == "torch" else "int8")


def test_a_failed_check_takes_a_higher_precision(tiny_folder, tmp_path, monkeypatch):
    from crosslens.models import convert

    monkeypatch.setattr("crosslens.models.towers.MEAN_COSINE", 0.999999)
    convert.convert(find_weights(str(tiny_folder), tmp_path), tmp_path)
    checks = json.loads((tmp_path / "check.json").read_text())
    assert checks["image"]["precision"] == "f32"
    assert checks["image"]["cosine"] > 0.999999


@pytest.mark.parametrize("mode", ["squash", "shortest", "longest"])
@pytest.mark.parametrize("size", [(301, 200), (97, 333), (64, 64), (20, 30)])
def test_resizing_equals_open_clips(mode, size):
    import open_clip

    theirs = open_clip.image_transform(64, False, mean=(0,) * 3, std=(1,) * 3, resize_mode=mode)
    ours = PictureInput(width=64, height=64, interpolation="bicubic", resize_mode=mode)
    expected = theirs(picture(1, size)).permute(1, 2, 0).numpy() * 255
    assert np.abs(ours(picture(1, size)) - expected).max() < 1.01


def test_the_integer_layer_survives_a_huge_token_and_cannot_saturate():
    import openvino as ov

    from crosslens.models.quantise import quantise

    random = np.random.default_rng(0)
    weights = random.normal(size=(32, 256)).astype(np.float32)
    weights[0] = 1  # With inputs at the top of their range, the worst case for 16-bit sums.
    source = ov.opset13.parameter([1, 20, 256], np.float32)
    model = ov.Model([ov.opset13.matmul(source, weights, False, True)], [source])
    calibration = [[random.normal(size=(1, 20, 256)).astype(np.float32)] for _ in range(30)]
    inputs = random.normal(size=(1, 20, 256)).astype(np.float32)
    inputs[0, 0], inputs[0, 1] = 50, inputs[0, 1] * 2000
    options = {"INFERENCE_PRECISION_HINT": "f32"}
    found = ov.compile_model(quantise(model, calibration), "CPU", options)(inputs)[0]
    expected = inputs @ weights.T
    errors = np.linalg.norm(found - expected, axis=2) / np.linalg.norm(expected, axis=2)
    assert 0.001 < errors.max() < 0.03


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_is_pinned_where_other_processes_would_be_too(tiny):
    backbone, cores = load_backbone(tiny.backbone.id, load_settings(threads=1)), set()
    with ThreadPoolExecutor(1) as pool:
        encoding = pool.submit(backbone.encode_pictures, PICTURES * 300)
        while not encoding.done():
            for thread in Path("/proc/self/task").iterdir():
                with suppress(ProcessLookupError):
                    cores.add(frozenset(os.sched_getaffinity(int(thread.name))))
    assert cores == {frozenset(os.sched_getaffinity(0))}
