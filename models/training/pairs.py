"""Captioned pictures as SRCL trains on them, and splits of them by picture and by class."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crosslens.models.examples import Dataset, Examples

_PARTS = 3
_CLUSTERS = 12
_MOST_HELD_OUT = 1000
_MOST_CLUSTERED = 20_000


def paired(data: Dataset) -> Dataset:
    """Only pictures with captions. Copies of one picture become one, with all their captions."""
    texts = data["text"]
    images = data["image"].where(np.isin(data["image"].pictures, texts.pictures))
    _, firsts, copies = np.unique(images.hashes, return_index=True, return_inverse=True)
    originals = firsts[copies][owners_of({"image": images, "text": texts})]
    texts = replace(texts, pictures=images.pictures[originals], classes=images.classes[originals])
    return {"image": images.where(np.sort(firsts)), "text": texts}


def owners_of(data: Dataset) -> NDArray[np.int64]:
    """The row of each caption's picture."""
    order = data["image"].pictures.argsort()
    return order[np.searchsorted(data["image"].pictures, data["text"].pictures, sorter=order)]


def with_pictures(data: Dataset, keep: NDArray[np.bool_]) -> Dataset:
    return {"image": data["image"].where(keep), "text": data["text"].where(keep[owners_of(data)])}


@dataclass(frozen=True)
class Fold:
    training: Dataset
    held_out: Dataset
    """The same share of every class's pictures."""
    is_new: NDArray[np.bool_]
    """For each held-out picture, whether training lacks its whole class or cluster."""


def has_classes(images: Examples) -> bool:
    """Enough to hold some out, with none that is most of the data or that most pictures lack."""
    names, counts = np.unique(images.classes, return_counts=True)
    even = counts.max() <= len(images) / 2 and len(names) <= len(images) / _PARTS
    return bool(len(names) >= _PARTS and "" not in names and even)


def split_pairs(data: Dataset, count: int, seed: int) -> list[Fold]:
    """Each fold holds out another third of the classes, and another third of the pictures."""
    random, images = np.random.default_rng(seed), data["image"]
    labels = images.classes if has_classes(images) else _clusters(images, random)
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    # Dealt out in order of size, so that no fold loses most of the pictures.
    group_parts = np.lexsort((random.random(len(sizes)), sizes)).argsort() % _PARTS
    picture_parts = np.lexsort((random.random(len(images)), groups)).argsort() % _PARTS
    folds = []
    for part in range(count):
        is_new, is_held = group_parts[groups] == part, picture_parts == part
        is_held[random.permutation(np.flatnonzero(is_held))[_MOST_HELD_OUT:]] = False
        training, held_out = with_pictures(data, ~is_new & ~is_held), with_pictures(data, is_held)
        if len(training["image"]) > 1 and 0 < is_new[is_held].sum() < is_held.sum():
            folds.append(Fold(training, held_out, is_new[is_held]))
    return folds


def _clusters(images: Examples, random: np.random.Generator) -> NDArray[np.int64]:
    from scipy.cluster.vq import kmeans2  # Slow to import.

    sample = images.vectors[random.permutation(len(images))[:_MOST_CLUSTERED]]
    with warnings.catch_warnings(action="ignore"):  # An empty cluster does no harm.
        centres, _ = kmeans2(
            sample, sample[: min(_CLUSTERS, len(sample) // _PARTS)], minit="matrix"
        )
    return (images.vectors @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
