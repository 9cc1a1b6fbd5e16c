"""Tower fine-tuning under a real torchrun, in two CPU processes."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from crosslens import InputError
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import no_progress
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import load_settings
from crosslens.models.training.distributed import average_gradients, is_first, process_group
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.srcl import Srcl
from crosslens.models.training.tower_tuning import FrozenTowers, TowerChanges
from crosslens.training.srcl import train_srcl
from support import torchrun, write_files


@pytest.fixture
def data(source):
    """An odd number of pictures, so that shares are uneven."""
    files = {f"{n}.{end}": each for n in range(27) for end, each in (("png", n), ("txt", f"n {n}"))}
    return write_files(source, files)


def gradients(data, model):
    """Of three batches, with a reference model and a filling queue."""
    settings, options = load_settings(runtime="torch"), SrclOptions(tune="last", batch_size=9)
    backbone = load_model(find_model(str(model), settings), settings).backbone
    examples = encode_data(read_data(data), backbone, no_progress)
    frozen = FrozenTowers(backbone, settings, lambda name: (data / name).read_bytes())
    torch.manual_seed(0)
    reference = {modality: each.vectors for modality, each in examples.items()}
    method = Srcl(lambda: TowerChanges(frozen, options), examples, options, reference)
    for batch in method.batches():
        sum(method.losses(batch).values()).backward()
    average_gradients(method.parameters(), 3)
    return {name: each.grad.numpy() for name, each in method.encoders.named_parameters()}


def test_two_processes_give_the_gradients_of_one_with_the_joint_batch(data, tiny_folder, tmp_path):
    expected = gradients(data, tiny_folder)
    torchrun(__file__, data, tiny_folder, tmp_path / "gradients")
    found = load_file(tmp_path / "gradients")
    assert max(np.abs(each).max() for each in expected.values()) > 0.01
    for name, each in expected.items():
        np.testing.assert_allclose(found[name], each, atol=1e-5)


def test_two_processes_resume_a_run_and_write_one_bundle(data, tiny_folder, tmp_path, monkeypatch):
    def interrupt(done, _):
        if done == 2:
            raise KeyboardInterrupt

    # Naming a runtime means the CPU, for the towers too.
    monkeypatch.setattr("crosslens.models.devices._count_gpus", lambda: 1)
    options = {"model": tiny_folder, "runtime": "torch", "tune": "lora", "epochs": 2, "plain": True}
    train_srcl(data, tmp_path / "one", **options)
    with pytest.raises(KeyboardInterrupt):
        train_srcl(data, tmp_path / "two", training_progress=interrupt, **options)
    flags = ["--model", tiny_folder, "--runtime", "torch", "--tune", "lora", "--epochs", 2]
    printed = torchrun(
        "-m", "crosslens", "train", "srcl", data, "--out", tmp_path / "two", *flags, "--plain"
    )
    assert printed.count("Wrote") == 1 and not list(tmp_path.glob(".*"))
    file = "open_clip_model.safetensors"
    folders = (tiny_folder, tmp_path / "one/backbone", tmp_path / "two/backbone")
    base, one, two = (
        np.concatenate([each.ravel() for _, each in sorted(load_file(folder / file).items())])
        for folder in folders
    )
    assert np.linalg.norm(two - one) < 0.02 * np.linalg.norm(one - base)


def test_adapters_refuse_several_processes(data, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="without torchrun"):
        train_srcl(data, tmp_path / "out")


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 1), ("cuda:0", 2)])
def test_processes_that_would_share_a_gpu_are_refused(monkeypatch, device, gpus):
    for name, value in {"LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(InputError, match=r"need a GPU each.*--device cpu"), process_group(device):
        pass


if __name__ == "__main__":
    with process_group("cpu"):
        computed = gradients(*map(Path, sys.argv[1:3]))
        if is_first():
            save_file(computed, sys.argv[3])
