"""Hold out whole classes, and choose by them how long to train and how far to trust the result."""

from dataclasses import dataclass

import numpy as np

from crosslens.models.arrays import Modality, Vectors
from crosslens.models.bundles import Heads
from crosslens.models.examples import Dataset, Examples
from crosslens.models.metrics import Hits, average_precision, ranked_hits

BLENDS = (0, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5)
ROUTES: tuple[tuple[Modality, Modality], ...] = (
    ("sketch", "image"),
    ("text", "image"),
    ("image", "text"),
    ("sketch", "text"),
)
ALLOWED_LOSS = 0.0075
"""How much mAP on new classes may be given up, against the untrained model."""

_HELD_OUT_PICTURES = 0.2
_QUERIES, _GALLERY = 300, 1500

Scores = dict[str, dict[str, list[float]]]
"""Route to "new" or "trained" classes to mAP: untrained first, then at each of BLENDS."""


@dataclass(frozen=True)
class Fold:
    training: Dataset
    new: Dataset
    """The held-out classes."""
    trained: Dataset
    """Held-out pictures of the other classes, with their captions and sketches."""


def routes_of(data: Dataset) -> list[tuple[Modality, Modality]]:
    return [(query, target) for query, target in ROUTES if query in data and target in data]


def make_folds(data: Dataset, count: int, seed: int) -> list[Fold]:
    random = np.random.default_rng(seed)
    classes = random.permutation(np.unique(data["image"].classes))
    groups = {modality: examples.groups for modality, examples in data.items()}
    every_group = np.unique(np.concatenate(list(groups.values())))
    held_out = every_group[random.random(len(every_group)) < _HELD_OUT_PICTURES]
    folds = []
    for number in range(count):
        fold = Fold({}, {}, {})
        for modality, examples in data.items():
            is_new = np.isin(examples.classes, classes[number :: max(count, 3)])
            is_held = np.isin(groups[modality], held_out)
            fold.training[modality] = examples.where(~is_new & ~is_held)
            fold.new[modality] = examples.where(is_new)
            fold.trained[modality] = examples.where(~is_new & is_held)
        folds.append(fold)
    return folds


def validate(heads: Heads, fold: Fold, data: Dataset) -> Scores:
    """Queries search a gallery of all classes, as they will in use."""
    scores: Scores = {}
    for modality, target in routes_of(data):
        gallery = _sample(data[target], _GALLERY)
        latent_gallery = heads.latent(target, gallery.vectors)
        by_classes = scores[f"{modality}>{target}"] = {}
        for name, part in (("new", fold.new), ("trained", fold.trained)):
            queries = part[modality].where(np.isin(part[modality].classes, gallery.classes))
            if not len(queries := _sample(queries, _QUERIES)):
                continue
            right = queries.classes[:, None] == gallery.classes
            aligned = heads.aligned(modality, queries.vectors) @ gallery.vectors.T
            latent = heads.latent(modality, queries.vectors) @ latent_gallery.T
            candidates = [queries.vectors @ gallery.vectors.T]
            candidates += [aligned + blend * latent for blend in BLENDS]
            by_classes[name] = [_mean_average_precision(each, right) for each in candidates]
    return scores


@dataclass(frozen=True)
class Choice:
    blend: float | None
    """None leaves the route as the untrained model has it."""
    gain: float
    new: tuple[float, float]
    trained: tuple[float, float]
    """mAP before and after."""


def choose_blends(folds: list[Scores]) -> dict[str, Choice]:
    """The best blend that keeps new classes. They count double: finding them is the point."""
    choices = {}
    for route in folds[0]:
        new, trained = (_mean_over(folds, route, name) for name in ("new", "trained"))
        gains = 2 * (new - new[0]) + trained - trained[0]
        measured = new.any()  # With nothing to check on, nothing is changed.
        best = int(np.argmax(np.where(measured & (new >= new[0] - ALLOWED_LOSS), gains, -1)))
        choices[route] = Choice(
            BLENDS[best - 1] if best else None,
            float(gains[best]),
            (float(new[0]), float(new[best])),
            (float(trained[0]), float(trained[best])),
        )
    return choices


def _mean_over(folds: list[Scores], route: str, name: str) -> Vectors:
    curves = [fold[route][name] for fold in folds if name in fold[route]]
    return np.mean(curves or [[0] * (len(BLENDS) + 1)], axis=0)


def _sample(examples: Examples, count: int) -> Examples:
    return examples.where(np.random.default_rng(0).permutation(len(examples))[:count])


def _mean_average_precision(scores: Vectors, right: Hits) -> float:
    return float(average_precision(ranked_hits(scores, right)).mean())
