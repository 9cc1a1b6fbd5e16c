"""What training without labels learns, by linear probe, k-NN and fine-tuning.

python -m benchmarks.moco DATA_FOLDER WORK [target|blend|pictures|clips]...

Bundles stay in WORK, and a later run uses them again.
"""

import shutil
import sys
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from benchmarks.copies import clips_by_source
from benchmarks.harness import print_header, print_row
from benchmarks.measuring import default_model
from crosslens.evaluation import probe
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import no_progress
from crosslens.index.visuals import read_visuals
from crosslens.models.bundles import Heads, read_bundle
from crosslens.models.metrics import average_precision, precision_at
from crosslens.models.picture_encoder import PictureEncoder, square_pixels
from crosslens.training.moco import train_moco

SMALL = "test_byobnet"
TABLE_SIDE = 48
SOURCES = {"batch": "Same batch", "bank": "Memory bank", "queue": "Momentum queue"}
HEADS = {"linear": "linear", "mlp": "MLP"}


def trained(data: Path, out: Path, **options: Any) -> Path:
    if not out.exists():
        wall, cpu = time.perf_counter(), time.process_time()
        train_moco(data, out, **{"encoder": SMALL} | options)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{out.name}: {wall:.0f} s, {cpu:.0f} s of CPU", file=sys.stderr)
    return out


def encoder_of(bundle: Path) -> PictureEncoder:
    found = read_bundle(bundle)
    return PictureEncoder(found.manifest.encoder, found.heads.tensors)


def calibrated(start: Path, data: Path, out: Path) -> Path:
    """A stronger baseline: random weights, with the data's batch statistics and centre."""
    network, visuals = encoder_of(start).network, read_visuals(read_data(data), no_progress)
    pixels = np.array([square_pixels(each.thumbnails[0], network.shape.side) for each in visuals])
    batches = torch.from_numpy(np.random.default_rng(0).permutation(pixels)).split(128)
    with torch.no_grad():
        update_bn(batches, network)
        network.centre += torch.cat(list(map(network, batches))).mean(dim=0)
    bundle = read_bundle(start)
    replace(bundle, heads=Heads(bundle.heads.tensors | network.tensors())).write(out)
    return out


def long_run(data: Path, work: Path) -> dict[str, Path]:
    training = data / "ucm/train"
    start = trained(training, work / "untrained", epochs=0)
    return {
        "Untrained": start,
        "Untrained, with the data's batch statistics": calibrated(start, training, work / "scaled"),
        "MoCo v2, 500 epochs": trained(training, work / "long", epochs=500),
    }


def target(data: Path, work: Path) -> None:
    bundles = long_run(data, work)
    result = probe(data / "ucm/val", list(bundles.values()), train=data / "ucm/train")
    print_header("Encoder", "Linear probe", "k-NN")
    for name, scores in zip(bundles, result.models.values(), strict=True):
        print_row(name, *map(str, scores.values()))


def blend(data: Path, work: Path) -> None:
    for split in ("ucm/train", "ucm/val"):
        blend_on(data / split, long_run(data, work))


def blend_on(folder: Path, bundles: dict[str, Path]) -> None:
    """Picture-to-picture mAP@all and P@10, by the weight of the learned score."""
    found = read_data(folder).only(["image"])
    photos = encode_data(found, default_model().backbone, no_progress, thumbnails=True)["image"]
    weights = (0, 0.02, 0.05, 0.1, 0.2, 1)
    print_header(f"{folder.name}: mAP@all / P@10 at blend", *map(str, weights))
    for name, bundle in bundles.items():
        latent, cells = encoder_of(bundle)(photos.thumbnails.tolist()), []
        for weight in weights:
            scores = photos.vectors @ photos.vectors.T + weight * latent @ latent.T
            hits = photos.classes[np.argsort(-scores)[:, 1:]] == photos.classes[:, None]
            figures = (
                100 * each.mean() for each in (average_precision(hits), precision_at(hits, 10))
            )
            cells.append("{:.1f} / {:.1f}".format(*figures))
        print_row(name, *cells)


def compare(splits: list[tuple[Path, Path]], work: Path, epochs: int, tuning_epochs: int) -> None:
    """A run, with its own seed, for each pair of training and test data."""
    variants: dict[str, dict[str, Any]] = {"Random start": {"epochs": 0}}
    for (source, name), (head, kind) in product(SOURCES.items(), HEADS.items()):
        variants[f"{name}, {kind} head"] = {
            "epochs": epochs,
            "negatives": source,
            "projection": head,
        }
    variants["ImageNet start (resnet18)"] = {"epochs": 0, "encoder": "resnet18", "pretrained": True}
    runs = defaultdict(list)
    for seed, (training, test) in enumerate(splits):
        bundles = [
            trained(training, work / f"{name}, seed {seed}", side=TABLE_SIDE, seed=seed, **options)
            for name, options in variants.items()
        ]
        methods = ("linear", "knn", "finetune")
        result = probe(
            test, bundles, train=training, methods=methods, epochs=tuning_epochs, seed=seed
        )
        for name, scores in zip(variants, result.models.values(), strict=True):
            runs[name].append([score.value for score in scores.values()])
        print_header(result.title, "Linear probe", "k-NN", "Fine-tuned")
        for name, rows in runs.items():
            print_row(name, *(", ".join(f"{x:.1f}" for x in each) for each in np.transpose(rows)))


def pictures(data: Path, work: Path) -> None:
    compare([(data / "ucm/train", data / "ucm/val")] * 2, work / "pictures", 25, 5)


def clips(data: Path, work: Path) -> None:
    """Each half of the source videos trains once, and is tested once."""
    first, second = halves = [work / "clips" / name for name in ("train", "val")]
    for half in halves:
        for path in (path for source in clips_by_source(data, half.name) for path in source):
            (half / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, half / path.parent.name / path.name)
    compare([(first, second), (second, first)], work / "clips", 30, 8)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (target, blend, pictures, clips)}
    for name in sys.argv[3:] or parts:
        parts[name](Path(sys.argv[1]), Path(sys.argv[2]))
