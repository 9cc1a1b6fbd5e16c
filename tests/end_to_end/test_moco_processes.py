"""MoCo under a real torchrun, in two CPU processes."""

import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from crosslens.models.training.distributed import average_gradients, is_first, process_group
from crosslens.models.training.footage import Footage
from crosslens.models.training.moco import METHODS, Projected
from crosslens.models.training.moco_recipe import starting_network
from crosslens.models.training.options import MocoOptions
from crosslens.training.moco import train_moco
from made_videos import scene
from support import encoded, torchrun, unit_vectors, write_files


def gradients_and_state():
    """Of two batches of 7 pictures and videos, so that shares are uneven, for each method."""
    options = MocoOptions(encoder="test_byobnet", side=72, batch_size=7)
    items = [[encoded(scene([n, k], (72, 72))) for k in range(1 + n % 4)] for n in range(14)]
    footage, found = Footage(items, options.side), {}

    def views(batch):
        # In double precision, where rounding flips no ReLU.
        clips = (footage.random_clips(batch, 48, options.augment, 0.2) for _ in range(2))
        return (each._replace(frames=each.frames.double()) for each in clips)

    for name, build in METHODS.items():
        torch.manual_seed(0)
        query = Projected(starting_network(options.encoder, options), 256, "mlp")
        method = build(query, views, 14, options)
        if name == "queue":
            method.queue.push(torch.from_numpy(unit_vectors(28)).view(14, -1), torch.arange(14))
        for batch in method.double().batches():
            method.losses(batch)["infonce"].backward()
        average_gradients(method.parameters(), 2)
        found |= {f"{name} gradient {key}": each.grad for key, each in query.named_parameters()}
        found |= {f"{name} {key}": each for key, each in method.named_buffers()}
    return {name: each.contiguous().numpy() for name, each in found.items()}


def test_two_processes_give_the_gradients_of_one_with_the_joint_batch(tmp_path):
    expected = gradients_and_state()
    torchrun(__file__, tmp_path / "gradients")
    found = load_file(tmp_path / "gradients")
    for name in METHODS:
        assert np.abs(expected[f"{name} gradient encoder.body.stem.conv.weight"]).max() > 0.01
    for name, each in expected.items():
        np.testing.assert_allclose(found[name], each, atol=1e-6, err_msg=name)


def test_two_processes_write_the_bundle_of_one(tiny, tiny_folder, source, tmp_path):
    write_files(source, {f"{n}.png": n for n in range(9)})
    train_moco(source, tmp_path / "one", model=tiny_folder, epochs=3)
    flags = ["--out", tmp_path / "two", "--model", tiny_folder, "--epochs", 3]
    assert torchrun("-m", "crosslens", "train", "moco", source, *flags).count("Wrote") == 1
    one, two = (
        np.loadtxt(tmp_path / name / "losses.csv", delimiter=",", skiprows=1, usecols=2)
        for name in ("one", "two")
    )
    assert two == pytest.approx(one, rel=1e-3) and one[1] > 0


if __name__ == "__main__":
    with process_group("cpu"):
        computed = gradients_and_state()
        if is_first():
            save_file(computed, sys.argv[1])
