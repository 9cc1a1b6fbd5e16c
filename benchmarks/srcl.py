"""What SRCL adds, beside InfoNCE and masking, and what it costs classes that it never saw.

python -m benchmarks.srcl DATA_FOLDER [tuning|losses|unseen|everyday|cost]...
"""

import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import median_ms, print_header, print_row
from benchmarks.lcale import SEEDS, print_rows
from benchmarks.measuring import default_model, encoded, mean_ap
from crosslens.index.entries import no_progress
from crosslens.models.arrays import Modality
from crosslens.models.bundles import CROSS_MODAL, Bundle, Heads
from crosslens.models.examples import Dataset
from crosslens.models.fusion import RERANK_DEPTH
from crosslens.models.metrics import Hits, recall_at
from crosslens.models.model import Model
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import owners_of, with_pictures
from crosslens.models.training.srcl_recipe import fit_srcl
from crosslens.models.training.srcl_runs import Runs

BOTH_WAYS = ("text to image", "image to text")

# Kept between runs, so that those with the same first stage train it once.
_checkpoints = tempfile.TemporaryDirectory()


def serving(bundle: Bundle) -> Model:
    return Model(default_model().id, default_model().backbone, bundle)


def trained(data: Dataset, **options: Any) -> Model:
    backbone, folder = default_model().backbone.id, Path(_checkpoints.name)
    bundle, _ = fit_srcl(backbone, data, SrclOptions(**options), folder, no_progress)
    print(options, bundle.manifest.blends, file=sys.stderr)
    return serving(bundle)


def with_blends(model: Model, **changes: float) -> Model:
    assert model.bundle
    manifest = model.bundle.manifest
    blends = {route: each.model_copy(update=changes) for route, each in manifest.blends.items()}
    return serving(replace(model.bundle, manifest=manifest.model_copy(update={"blends": blends})))


def forced_reranking(model: Model, data: Dataset, seed: int) -> Model:
    """The fusion network at a middling weight, whatever validation would say."""
    assert model.bundle
    options, folder = SrclOptions(rerank=True, seed=seed), Path(_checkpoints.name)
    fusion = Runs(model.backbone.id, data, options, folder, no_progress, 0).fusion("final", data)
    heads = Heads(model.bundle.heads.tensors | fusion)
    return with_blends(serving(replace(model.bundle, heads=heads)), rerank=0.005)


def ranked(model: Model, test: Dataset, modality: Modality) -> tuple[Hits, Hits]:
    """For every query, whether each result is of its class, and whether it is its own pair."""
    target = dict(CROSS_MODAL)[modality]
    queries, items = test[modality], test[target]
    scores = model.query(modality, target, queries.vectors) @ model.gallery(target, items.vectors).T
    if depth := model.rerank_depth(modality, target):
        for query, row, best in zip(queries.vectors, scores, np.argsort(-scores), strict=True):
            top = best[:depth]
            row[top] = model.rerank(modality, target, query, items.vectors[top], row[top])
    wordings = np.unique(test["text"].hashes, return_inverse=True)[1]
    describes = np.zeros((len(wordings), len(test["image"])), bool)
    describes[wordings, owners_of(test)] = True
    pairs = describes[wordings] if modality == "text" else describes[wordings].T
    order = np.argsort(-scores)
    return items.classes[order] == queries.classes[:, None], np.take_along_axis(pairs, order, 1)


def recall(pairs: Hits, k: int) -> float:
    return 100 * float(recall_at(pairs, k).mean())


def first_right(model: Model, test: Dataset) -> list[float]:
    return [recall(ranked(model, test, modality)[1], 1) for modality, _ in CROSS_MODAL]


def tuning(data: Path) -> None:
    """On `ucm/train` alone: the mean of all the figures of training's own validation.

    InfoNCE and SRCL both do best at the default temperature and number of epochs.
    """
    variants: dict[str, dict[str, Any]] = {
        f"InfoNCE, {each} epochs": {"loss": "infonce", "epochs": each} for each in (20, 40)
    }
    variants |= {f"SRCL, softening {each}": {"softening": each} for each in (2, 4)}
    print_header("Temperature", *variants)
    for temperature in (0.035, 0.05, 0.07):
        means = []
        for options in variants.values():
            model = trained(encoded(data / "ucm/train"), temperature=temperature, **options)
            assert model.bundle
            routes = model.bundle.manifest.training["validation"].values()
            means.append(np.mean([after for each in routes for _, after in each.values()]))
        print_row(temperature, *(f"{100 * each:.2f}" for each in means))


def losses(data: Path) -> None:
    """Trains on `ucm/train`, and searches `ucm/val` and `flickr8k/val`."""
    training, test = encoded(data / "ucm/train"), encoded(data / "ucm/val")
    is_new = ~np.isin(test["text"].hashes, training["text"].hashes)

    def measure(model: Model) -> list[float]:
        (texts, text_pairs), (images, image_pairs) = (
            ranked(model, test, m) for m, _ in CROSS_MODAL
        )
        maps = [mean_ap(each) for each in (texts, texts[is_new], images)]
        recalls = [recall(each, 5) for each in (text_pairs, text_pairs[is_new], image_pairs)]
        return [*maps, *recalls, first_right(model, encoded(data / "flickr8k/val"))[0]]

    variants: dict[str, dict[str, Any]] = {"InfoNCE": {"loss": "infonce"}}
    variants["InfoNCE, `--plain`"] = {"loss": "infonce", "plain": True}
    variants["SRCL, `--plain`"] = {"plain": True}
    for rate in (0.01, 0.05, 0.3):
        variants[f"Masking {rate:.0%}"] = {"loss": "masking", "mask_rate": rate}
    columns = product(("mAP", "R@5"), (BOTH_WAYS[0], "new captions", BOTH_WAYS[1]))
    print_header("UCM", *map(", ".join, columns), "Flickr8k R@1")
    print_rows({"Backbone": [measure(default_model())]})
    models = {seed: trained(training, seed=seed) for seed in SEEDS}
    print_rows({"SRCL": [measure(each) for each in models.values()]})
    forced = [forced_reranking(each, training, seed) for seed, each in models.items()]
    print_rows({"SRCL, re-ranking forced on": [measure(each) for each in forced]})
    for name, options in variants.items():
        print_rows({name: [measure(trained(training, seed=seed, **options)) for seed in SEEDS]})


def unseen(data: Path) -> None:
    """Trains on every second class of `ucm/train`, and searches `ucm/val`."""
    training, test = encoded(data / "ucm/train"), encoded(data / "ucm/val")
    seen = np.unique(training["image"].classes)[::2]
    training = with_pictures(training, np.isin(training["image"].classes, seen))

    def measure(model: Model) -> list[float]:
        mixed, scores = {m: ranked(model, test, m)[0] for m, _ in CROSS_MODAL}, []
        for wanted in (True, False):
            rows = {m: np.isin(each.classes, seen) == wanted for m, each in test.items()}
            half = with_pictures(test, rows["image"])
            scores += [mean_ap(ranked(model, half, m)[0]) for m in mixed]
            scores += [mean_ap(each[rows[m]]) for m, each in mixed.items()]
        return scores

    columns = product(("Trained", "Other"), ("own gallery", "mixed"), BOTH_WAYS)
    print_header("UCM, mAP", *map(", ".join, columns))
    print_rows({"Backbone": [measure(default_model())]})
    for name, plain in (("SRCL", False), ("SRCL, `--plain`", True)):
        print_rows({name: [measure(trained(training, seed=seed, plain=plain)) for seed in SEEDS]})


def everyday(data: Path) -> None:
    """Trains on `flickr8k/train`, and searches `flickr8k/val`."""
    training, test = encoded(data / "flickr8k/train"), encoded(data / "flickr8k/val")
    rows = defaultdict(list, Backbone=[first_right(default_model(), test)])
    for seed in SEEDS:
        model = trained(training, seed=seed)
        rows["SRCL"].append(first_right(model, test))
        rows["without hubness"].append(first_right(with_blends(model, hubness=0), test))
        rows["without adapters"].append(first_right(with_blends(model, latent=0), test))
        forced = forced_reranking(model, training, seed)
        rows["re-ranking forced on"].append(first_right(forced, test))
    print_header("Flickr8k, R@1", *BOTH_WAYS)
    print_rows(rows)


def cost(data: Path) -> None:
    """Of training on cached vectors, and of serving a bundle with every term switched on."""
    training, started = encoded(data / "flickr8k/train"), time.perf_counter()
    model = trained(training, seed=len(SEEDS))
    print_header("Flickr8k bundle", "Time")
    print_row("Training on 2,000 pictures", f"{time.perf_counter() - started:.0f} s")
    model = with_blends(forced_reranking(model, training, 0), familiarity=0.01, hubness=0.5)
    texts, pictures = training["text"].vectors[:200], training["image"].vectors
    top, scores = pictures[:RERANK_DEPTH], np.zeros(RERANK_DEPTH, np.float32)
    for name, call, inputs in (
        ("Heads, a query", lambda each: model.query("text", "image", each[None]), texts),
        (
            "Re-ranking, a query",
            lambda each: model.rerank("text", "image", each, top, scores),
            texts,
        ),
        ("Heads, 2,000 items", lambda each: model.gallery("image", each), [pictures] * 5),
    ):
        print_row(name, f"{median_ms(call, inputs)[0]:.2f} ms")


if __name__ == "__main__":
    sections = {each.__name__: each for each in (tuning, losses, unseen, everyday, cost)}
    for name in sys.argv[2:] or sections:
        sections[name](Path(sys.argv[1]))
