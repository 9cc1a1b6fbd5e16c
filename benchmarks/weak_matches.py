"""How well `weak_match` tells a class that is in the corpus from one that is not.

python -m benchmarks.weak_matches DATA [fit]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.harness import print_header, print_row
from benchmarks.measuring import default_model, encoded, unseen_classes
from crosslens.models.examples import Dataset, Examples
from crosslens.models.generic import generic_texts
from crosslens.models.match_strength import (
    RESULTS_JUDGED,
    match_strength,
    weak_below,
)

DRAWS = 10


def with_names(data: Dataset) -> Dataset:
    """Adds each class's name, and a short caption made from it."""
    classes = np.unique(data["image"].classes)
    blank = data["image"].where(np.arange(len(classes)))
    encode = default_model().backbone.encode_texts
    names, captions = (
        replace(blank, classes=classes, vectors=encode([form.format(each) for each in classes]))
        for form in ("{}", "a photo of a {}")
    )
    return {"name": names, "text": captions} | data


def routes(data: Dataset) -> Iterator[tuple[tuple[str, str], Examples, Examples]]:
    photos = data["image"]
    is_query = np.arange(len(photos)) % 6 == 0
    yield ("text", "image"), data["name"], photos
    yield ("image", "text"), photos.where(is_query), data["text"]
    yield ("image", "image"), photos.where(is_query), photos.where(~is_query)
    yield ("text", "text"), data["name"], data["text"]
    if "sketch" in data:
        sketches = data["sketch"].where(np.arange(len(data["sketch"])) % 3 == 0)
        yield ("sketch", "image"), sketches, photos
        yield ("sketch", "text"), sketches, data["text"]


def strengths(
    route, queries: Examples, corpus: Examples, class_count: int, asked=None, a_class=None
):
    """For random corpora: each query's strength, whether its class is there, and the size."""
    model, random = default_model(), np.random.default_rng(0)
    if asked:
        queries = queries.where(np.isin(queries.classes, asked))
    searched, found = model.query(*route, queries.vectors), []
    for _ in range(DRAWS):
        own, every = np.unique(queries.classes), random.permutation(np.unique(corpus.classes))
        present = random.permutation(own)[: min(class_count, len(own)) // 2]
        classes = [*present, *every[~np.isin(every, own)]][:class_count]
        rows = [random.permutation(np.flatnonzero(corpus.classes == each)) for each in classes]
        vectors = corpus.vectors[np.concatenate([each[:a_class] for each in rows])]
        best = np.argsort(-searched @ vectors.T)[:, :RESULTS_JUDGED]
        for query, label, rows in zip(queries.vectors, queries.classes, best, strict=True):
            found.append(
                (
                    match_strength(model, *route, query, vectors[rows]),
                    label in classes,
                    len(vectors),
                )
            )
    return np.array(found).T


def everyday_strengths(photos: Dataset) -> dict[str, list[float]]:
    """A search is present if ten captions have all its words, and absent if none has any."""
    model, pictures = default_model(), photos["image"].vectors
    captions = [set(each.lower().split()) for each in photos["text"].names]
    found = {"Present": [], "Absent": []}
    for text, query in zip(generic_texts(), model.generic.texts, strict=True):
        words = set(text.lower().split()) - {"a", "an", "the"}
        best = pictures[np.argsort(-pictures @ query)[:RESULTS_JUDGED]]
        strength = match_strength(model, "text", "image", query, best)
        if sum(words <= each for each in captions) >= 10:
            found["Present"].append(strength)
        elif not any(words & each for each in captions):
            found["Absent"].append(strength)
    return found


def fit(data: Path) -> None:
    """The thresholds with the fewest errors of both kinds, for a small corpus and a large."""
    for route, queries, corpus in routes(with_names(encoded(data / "sketchy/seen"))):
        fitted = {}
        for class_count, a_class in ((32, 1), (83, None)):
            values, present, sizes = strengths(route, queries, corpus, class_count, None, a_class)
            false, true, thresholds = roc_curve(present, values)
            fitted[round(sizes.mean())] = round(float(thresholds[np.argmax(true - false)]), 2)
        print(f"{route}: {fitted},")
    # Cluttered scenes match a word less well than Sketchy's close-ups do.
    present = everyday_strengths(encoded(data / "flickr8k/train"))["Present"]
    print(
        f"Text to image at most {np.quantile(present, 0.1):.2f}: it passes 90% of everyday words."
    )


def check(data: Path) -> None:
    sketchy, ucm = (with_names(encoded(data / each)) for each in ("sketchy", "ucm/val"))
    unseen = unseen_classes(data)
    corpora = {"9 classes": (sketchy, 9, unseen), "93 classes": (sketchy, 93, unseen)}
    corpora["UCM"], rows = (ucm, 21, None), {}
    for dataset, count, asked in corpora.values():
        for route, queries, corpus in routes(dataset):
            values, present, sizes = strengths(route, queries, corpus, count, asked)
            weak = values < weak_below(*route, sizes.mean())
            flagged = f"{weak[present == 1].mean():.0%}, {weak[present == 0].mean():.0%}"
            rows.setdefault(route, []).append(f"{roc_auc_score(present, values):.3f}; {flagged}")
    print_header("AUC; called weak if present, if absent", *corpora)
    for route, cells in rows.items():
        print_row(" to ".join(route), *cells)
    check_everyday_words(data)


def check_everyday_words(data: Path) -> None:
    photos = encoded(data / "flickr8k/val")
    threshold = weak_below("text", "image", len(photos["image"]))
    print_header("Everyday words on `flickr8k/val`", "Searches", "Called weak")
    for name, values in everyday_strengths(photos).items():
        print_row(name, len(values), f"{np.mean(np.less(values, threshold)):.0%}")


if __name__ == "__main__":
    (fit if sys.argv[2:] == ["fit"] else check)(Path(sys.argv[1]))
