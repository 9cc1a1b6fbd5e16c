"""What LCALE adds, and what each of its loss terms does: mAP@all, three seeds.

python -m benchmarks.lcale DATA_FOLDER [sketchy|aerial]...
"""

import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.measuring import default_model, encoded, hits, mean_ap, unseen_classes
from crosslens.index.entries import no_progress
from crosslens.index.galleries import temporary_gallery
from crosslens.index.vector_cache import cached_text_vectors
from crosslens.models.bundles import Blend, Bundle
from crosslens.models.examples import Dataset
from crosslens.models.model import Model
from crosslens.models.training.lcale_recipe import fit_lcale
from crosslens.models.training.options import LcaleOptions

SEEDS = (0, 1, 2)
LATENT_ONLY = Blend(backbone=0, latent=1)


def trained(data: Dataset, **options: Any) -> Bundle:
    model, chosen = default_model(), LcaleOptions(**options)
    encode = partial(cached_text_vectors, model.backbone)
    with tempfile.TemporaryDirectory() as folder:
        return fit_lcale(model, data, encode, chosen, Path(folder), no_progress)[0]


def serving(bundle: Bundle, blend: Blend | None = None) -> Model:
    blends = {"sketch>image": blend} if blend else bundle.manifest.blends
    manifest, base = bundle.manifest.model_copy(update={"blends": blends}), default_model()
    return Model(base.id, base.backbone, Bundle(manifest, bundle.heads))


def print_rows(rows: dict[str, list[list[float]]]) -> None:
    for name, runs in rows.items():
        spreads = [f" ± {each:.1f}" if len(runs) > 1 else "" for each in np.std(runs, axis=0)]
        print_row(
            name,
            *(
                f"{mean:.1f}{spread}"
                for mean, spread in zip(np.mean(runs, axis=0), spreads, strict=True)
            ),
        )


def sketchy(data: Path) -> None:
    """Trains on three quarters of the seen classes' photos, and the sketches drawn from those."""
    everything = encoded(data / "sketchy")
    photos, drawn = everything["image"], everything["sketch"]
    is_new = {m: np.isin(each.classes, unseen_classes(data)) for m, each in everything.items()}
    sketched = np.random.default_rng(0).permutation(np.unique(drawn.pictures))
    is_held = {m: np.isin(each.pictures, sketched[::4]) for m, each in everything.items()}
    training = {m: each.where(~is_new[m] & ~is_held[m]) for m, each in everything.items()}
    tests = [drawn.where(is_new["sketch"]), drawn.where(~is_new["sketch"] & is_held["sketch"])]

    def measure(model: Model) -> list[float]:
        with temporary_gallery(model, {"image": photos}) as gallery:
            return [mean_ap(hits(gallery, photos, each)) for each in tests]

    rows, ablations = defaultdict(list), defaultdict(list)
    orders = [np.argsort(-each.vectors @ photos.vectors.T, axis=1) for each in tests]
    alone = [
        mean_ap(photos.classes[order] == each.classes[:, None])
        for order, each in zip(orders, tests, strict=True)
    ]
    rows["The backbone alone, on normalised sketches"], rows["The default"] = (
        [alone],
        [measure(default_model())],
    )
    for seed in SEEDS:
        bundle = trained(training, seed=seed)
        blend, epoch = bundle.manifest.blends["sketch>image"], bundle.manifest.training["epoch"]
        print(f"Seed {seed}: blend {blend.latent}, epoch {epoch}")
        rows["The bundle's statistics, without its latent space"].append(
            measure(serving(bundle, Blend()))
        )
        rows["The latent space alone"].append(measure(serving(bundle, LATENT_ONLY)))
        rows["The blend"].append(measure(serving(bundle)))
        for term in (None, "vae", "cross", "wasserstein", "mmd", "cycle"):
            bundle = trained(
                training, seed=seed, epochs=15, blend=blend.latent, without=[term] if term else []
            )
            both = measure(serving(bundle)) + measure(serving(bundle, LATENT_ONLY))
            ablations[f"15 epochs, without {term}" if term else "15 epochs, all terms"].append(both)
    print_header("Sketchy", f"Unseen ({len(tests[0])})", f"Seen, held out ({len(tests[1])})")
    print_rows(rows)
    print_header("Sketchy", "Blend, unseen", "Blend, seen", "Latent, unseen", "Latent, seen")
    print_rows(ablations)


def aerial(data: Path) -> None:
    """Trains on every second class of `ucm/train`, and searches all of `ucm/val`."""
    training, test = encoded(data / "ucm/train"), encoded(data / "ucm/val")
    seen = np.unique(training["image"].classes)[::2]
    familiar = set(training["text"].names)
    training = {m: each.where(np.isin(each.classes, seen)) for m, each in training.items()}

    def measure(model: Model, own_gallery: bool) -> list[float]:
        scores = []
        for wanted in (True, False):
            half = {
                m: each.where(np.isin(each.classes, seen) == wanted) for m, each in test.items()
            }
            candidates = half if own_gallery else test
            is_new = np.array([text not in familiar for text in half["text"].names])
            with temporary_gallery(model, candidates) as gallery:
                texts = hits(gallery, candidates["image"], half["text"], route=("text", "image"))
                pictures = hits(gallery, candidates["text"], half["image"], route=("image", "text"))
            scores += [mean_ap(texts), mean_ap(texts[is_new]), mean_ap(pictures)]
        return scores

    bundles = [trained(training, seed=seed) for seed in SEEDS]
    print(
        [
            {route: each.latent for route, each in bundle.manifest.blends.items()}
            for bundle in bundles
        ]
    )
    columns = ("text to image", "new captions only", "image to text")
    print_header(
        "UCM", *(f"{half}: {column}" for half in ("Trained", "Other") for column in columns)
    )
    for name, own_gallery in (("each half's own gallery", True), ("mixed gallery", False)):
        print_rows({f"Backbone, {name}": [measure(default_model(), own_gallery)]})
        print_rows({f"LCALE, {name}": [measure(serving(each), own_gallery) for each in bundles]})


if __name__ == "__main__":
    for name in sys.argv[2:] or ("sketchy", "aerial"):
        {"sketchy": sketchy, "aerial": aerial}[name](Path(sys.argv[1]))
