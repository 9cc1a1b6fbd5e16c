"""Retrieval quality without training.

python -m benchmarks.quality DATA_FOLDER [runtimes|sketches|sparse|forms]...
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import print_header, print_row
from benchmarks.measuring import default_model, encoded, hits, mean_ap, unseen_classes
from benchmarks.sketch_forms import FORMS
from crosslens import evaluate
from crosslens.corpus.sketches import read_sketch
from crosslens.index.datasets import Data, encode_data, read_data
from crosslens.index.entries import no_progress
from crosslens.index.galleries import temporary_gallery
from crosslens.models.examples import Examples
from crosslens.models.sketch_head import scribble_head


def runtimes(data: Path) -> None:
    print_header("Task", "torch, float32", "The default")
    for folder, metric in {
        "flickr8k/val": "R@1",
        "ucm/val": "mAP@all",
        "sketchy/unseen": "mAP@all",
    }.items():
        both = (evaluate(data / folder, runtime=each).tasks for each in ("torch", "openvino"))
        for tasks in zip(*both, strict=True):
            values = (each.metrics[metric].value for task in tasks for each in task.models.values())
            print_row(f"`{folder}`, {tasks[0].title}, {metric}", *(f"{v:.2f}" for v in values))


def sketchy(data: Path) -> tuple[Examples, Examples]:
    """All photos, and the sketches of unseen classes."""
    found = encoded(data / "sketchy")
    return found["image"], found["sketch"].where(
        np.isin(found["sketch"].classes, unseen_classes(data))
    )


def sketches(data: Path) -> None:
    model, (photos, drawn) = default_model(), sketchy(data)
    doodles = encoded(data / "sketchy/unseen", data / "quickdraw")["sketch"]
    as_photos = [
        replace(each, is_sketch=False) for each in read_data(data / "sketchy/unseen").sketches
    ]
    raw = encode_data(Data(as_photos, []), model.backbone, no_progress)["image"]
    any_backbone = copy.copy(model)
    any_backbone.sketch_head = scribble_head(model.generic)

    def exact(queries: Examples, head=lambda vectors: vectors) -> str:
        order = np.argsort(-head(queries.vectors) @ photos.vectors.T, axis=1)
        return f"{mean_ap(photos.classes[order] == queries.classes[:, None]):.1f}"

    print_header("mAP@all", f"Sketchy ({len(drawn)})", f"Quick, Draw! ({len(doodles)})")
    print_row("The backbone alone", exact(raw), exact(doodles))
    print_row(
        "Normalised, shipped head", *(exact(each, model.sketch_head) for each in (drawn, doodles))
    )
    for name, variant, expand in (
        ("+ corpus statistics", model, False),
        ("+ expansion: the default", model, True),
        ("The same with the head for any backbone", any_backbone, True),
    ):
        with temporary_gallery(variant, {"image": photos}) as gallery:
            found = (hits(gallery, photos, each, expand=expand) for each in (drawn, doodles))
            print_row(name, *(f"{mean_ap(each):.1f}" for each in found))


def sparse(data: Path) -> None:
    """The hard case for expansion: few photos match, while every other class has many."""
    model, (photos, drawn) = default_model(), sketchy(data)
    random, is_new = np.random.default_rng(0), np.isin(photos.classes, drawn.classes)
    print_header("Unseen Sketchy sketches", "Without expansion", "With")
    for count in (1, 2):
        scores = []
        for _ in range(5):
            chosen = [
                random.permutation(np.flatnonzero(photos.classes == name))[:count]
                for name in np.unique(drawn.classes)
            ]
            few = photos.where(np.concatenate([np.flatnonzero(~is_new), *chosen]))
            with temporary_gallery(model, {"image": few}) as gallery:
                scores.append(
                    [mean_ap(hits(gallery, few, drawn, expand=each)) for each in (False, True)]
                )
        print_row(f"{count} matching, mAP@all", *np.mean(scores, axis=0).round(1))
    with temporary_gallery(model, {"image": photos}) as gallery:
        ranks = [
            1 + hits(gallery, photos, drawn, "pictures", expand=each).argmax(axis=1)
            for each in (False, True)
        ]
    print_row("The very photo, R@10", *(f"{100 * np.mean(each <= 10):.1f}" for each in ranks))
    print_row(
        "The very photo, mean reciprocal rank", *(f"{np.mean(1 / each):.3f}" for each in ranks)
    )
    print_row("The very photo, median rank", *(f"{np.median(each):.0f}" for each in ranks))


def forms(data: Path) -> None:
    model, (photos, drawn) = default_model(), sketchy(data)
    clean = drawn.where(np.arange(0, len(drawn), 5))
    print_header(f"{len(clean)} sketches", "mAP@all", "Top ten shared with the clean sketch")
    with temporary_gallery(model, {"image": photos}) as gallery:

        def best(queries: Examples) -> list[set[int]]:
            return [
                set(gallery.ranked("sketch", "image", each, "all", 10)) for each in queries.vectors
            ]

        print_row("clean", f"{mean_ap(hits(gallery, photos, clean)):.1f}", 10)
        for name, form in FORMS.items():
            files = [form(Image.open(data / "sketchy" / each).convert("L")) for each in clean.names]
            altered = replace(
                clean, vectors=model.backbone.encode_pictures(list(map(read_sketch, files)))
            )
            shared = np.mean([len(a & b) for a, b in zip(best(clean), best(altered), strict=True)])
            print_row(name, f"{mean_ap(hits(gallery, photos, altered)):.1f}", f"{shared:.1f}")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (runtimes, sketches, sparse, forms)}
    for name in sys.argv[2:] or steps:
        steps[name](Path(sys.argv[1]))
