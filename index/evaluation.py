"""Measure models on labelled data, through the code that serves queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.errors import InputError
from crosslens.corpus.labelled import folders_of
from crosslens.index.datasets import Data, encode_data
from crosslens.index.entries import Progress
from crosslens.index.evaluation_results import (
    Evaluation,
    Miss,
    ModelResult,
    Score,
    Target,
    TaskResult,
)
from crosslens.index.galleries import Gallery, temporary_gallery
from crosslens.index.vectors import Integers
from crosslens.models import metrics
from crosslens.models.arrays import Modality
from crosslens.models.examples import Dataset, Examples
from crosslens.models.model import Model

_Task = tuple[Modality, Target, str, str]
"""The queries' modality, the target, the queries' classes, and the gallery's."""

MAX_QUERIES = 5000
TASKS: tuple[tuple[Modality, Target], ...] = (
    ("text", "image"),
    ("image", "text"),
    ("sketch", "image"),
    ("image", "image"),
)
_CURVE_DEPTH = 100
_WORST = 6


@dataclass(frozen=True)
class Choice:
    """Which queries to ask."""

    at_most: int = MAX_QUERIES
    not_about: Sequence[str] = ()
    """Pictures that stay in the gallery, as do their captions."""
    mixed_only: bool = False
    """Never search only the seen classes, or only the unseen."""


@dataclass(frozen=True)
class _Measured:
    groups: NDArray[np.str_]
    gallery_size: int
    values: dict[str, metrics.Values]
    curve: list[float]
    worst: list[Miss]


def evaluate_models(data: Data, models: dict[str, Model], progress: Progress) -> Evaluation:
    """Differences are from the first model."""
    datasets = encode_for(data, list(models.values()), progress)
    sides = {name: (models[name], each) for name, each in zip(models, datasets, strict=True)}
    seen = _seen_classes(datasets[0], list(models.values()))
    if not (evaluation := compare_models(sides, seen, Choice())).tasks:
        raise InputError("There is nothing to measure: the photos have no captions or classes.")
    return evaluation


def encode_for(data: Data, models: Sequence[Model], progress: Progress) -> list[Dataset]:
    """A data set for each model, all with the same rows."""
    thumbnails = any(model.reads_thumbnails for model in models)
    backbones = {model.backbone.id.fingerprint: model.backbone for model in models}
    whole = {key: encode_data(data, each, progress, thumbnails) for key, each in backbones.items()}
    # A collection's own backbone has vectors even for files that have gone; another has not.
    shared = ["", *set.intersection(*(set(each["image"].names) for each in whole.values()))]
    return [
        {modality: each.where(np.isin(each.pictures, shared)) for modality, each in own.items()}
        for own in (whole[model.backbone.id.fingerprint] for model in models)
    ]


def compare_models(
    sides: dict[str, tuple[Model, Dataset]], seen: set[str] | None, choice: Choice
) -> Evaluation:
    measured: dict[_Task, dict[str, _Measured]] = defaultdict(dict)
    for name, (model, dataset) in sides.items():
        with temporary_gallery(model, dataset, seen) as gallery:
            for task in _tasks(dataset, seen, choice.mixed_only):
                if result := _measure(gallery, dataset, task, choice):
                    measured[task][name] = result
    return Evaluation(tasks=[_compared(*task, results) for task, results in measured.items()])


def _seen_classes(dataset: Dataset, models: Sequence[Model]) -> set[str] | None:
    """Those that any of the bundles trained on; else those in a folder named `seen`."""
    photos = dataset["image"]
    if bundles := [model.bundle for model in models if model.bundle]:
        return {name for bundle in bundles for name in bundle.manifest.classes}
    pairs = zip(photos.names, photos.classes.tolist(), strict=True)
    return {label for name, label in pairs if "seen" in folders_of(name)} or None


def _tasks(dataset: Dataset, seen: set[str] | None, mixed_only: bool) -> Iterator[_Task]:
    present = set(dataset["image"].classes.tolist())
    splits = [("all", "all")]
    if seen and present & seen and present - seen:
        splits = [(each, within) for each in ("seen", "unseen") for within in (each, "mixed")]
        splits = splits[1::2] if mixed_only else splits
    elif seen and present != {""}:
        splits = [("seen", "seen") if present & seen else ("unseen", "unseen")]
    for modality, target in TASKS:
        if modality in dataset and target in dataset:
            yield from ((modality, target, *split) for split in splits)


def _measure(gallery: Gallery, dataset: Dataset, task: _Task, choice: Choice) -> _Measured | None:
    modality, target, classes, within = task
    candidates = dataset[target]
    allowed = gallery.in_split(candidates, within)
    labels = set(candidates.classes[allowed].tolist()) - {""}
    queries = dataset[modality].where(gallery.in_split(dataset[modality], classes))
    pairs = [set()] * len(queries) if modality == target else _pairs(dataset, queries, modality)
    has_pair = np.array([bool(each) for each in pairs], bool)
    has_class = np.isin(queries.classes, list(labels)) & (len(labels) > 1)
    usable = np.flatnonzero((has_class | has_pair) & ~np.isin(queries.pictures, choice.not_about))
    chosen = np.sort(np.random.default_rng(0).permutation(usable)[: choice.at_most])
    if not len(chosen):
        return None
    queries, size = queries.where(chosen), int(allowed.sum())
    has_class, has_pair = has_class[chosen], has_pair[chosen]
    tops, precisions = _search(gallery, task, queries, candidates, np.where(has_class, size, 0))
    names = candidates.names[tops].tolist()
    own = np.array(
        [[name in pairs[row] for name in top] for row, top in zip(chosen, names, strict=True)]
    )
    alike = candidates.classes[tops] == queries.classes[:, None]
    by_pair = {f"R@{k}": metrics.recall_at(own, k) for k in (1, 5, 10)}
    by_pair["MRR"] = metrics.reciprocal_rank(own)
    by_class = {"mAP@all": precisions}
    by_class |= {f"P@{k}": metrics.precision_at(alike, k) for k in (10, 100) if k <= size}
    values = {
        name: np.where(applies, 100 * each, np.nan)
        for applies, measures in ((has_pair, by_pair), (has_class, by_class))
        for name, each in measures.items()
        if applies.any()
    }
    if has_class.any():
        curves = alike[has_class].cumsum(axis=1) / np.arange(1, alike.shape[1] + 1)
    else:
        curves = np.maximum.accumulate(own, axis=1)
    worst = np.argsort(values.get("mAP@all", curves.sum(axis=1)), kind="stable")[:_WORST]
    right = np.where(has_class[:, None], alike, own)
    misses = [
        Miss(query=queries.names[row], results=names[row][:5], right=right[row, :5].tolist())
        for row in worst
    ]
    return _Measured(queries.groups, size, values, (100 * curves.mean(axis=0)).tolist(), misses)


def _search(
    gallery: Gallery, task: _Task, queries: Examples, candidates: Examples, depths: Integers
) -> tuple[Integers, metrics.Values]:
    """Each query's best candidates, and its average precision by class down to its depth."""
    modality, target, _, within = task
    tops, precisions = [], np.zeros(len(queries))
    names, numbers = np.unique(candidates.classes, return_inverse=True)
    for row, depth in enumerate(depths.tolist()):
        vector, thumbnail = queries.vectors[row], queries.thumbnails.item(row)
        found = gallery.ranked(modality, target, vector, within, depth or _CURVE_DEPTH, thumbnail)
        if modality == target:
            found = found[candidates.names[found] != queries.names[row]]
        if depth:
            hits = numbers[found] == names.searchsorted(queries.classes[row])
            [precisions[row]] = metrics.average_precision(hits[None])
        tops.append(found[:_CURVE_DEPTH].copy())
    return np.array(tops), precisions


def _pairs(dataset: Dataset, queries: Examples, modality: Modality) -> list[set[str]]:
    """For each query, the names of its own counterparts. Equal captions count as one."""
    if modality == "sketch":
        return [{picture} - {""} for picture in queries.pictures.tolist()]
    related = defaultdict(set)
    for text, picture in zip(dataset["text"].names, dataset["text"].pictures.tolist(), strict=True):
        query, counterpart = (text, picture) if modality == "text" else (picture, text)
        related[query].add(counterpart)
    return [related[name] for name in queries.names]


def _compared(
    query: Modality, target: Target, classes: str, gallery: str, results: dict[str, _Measured]
) -> TaskResult:
    first = next(iter(results.values()))
    return TaskResult(
        query=query,
        target=target,
        classes=classes,
        gallery=gallery,
        queries=len(first.groups),
        gallery_size=first.gallery_size,
        models={
            name: ModelResult(
                metrics={
                    metric: Score.of(values, result.groups, first.values[metric])
                    for metric, values in result.values.items()
                },
                found_by_rank=result.curve,
                worst=result.worst,
            )
            for name, result in results.items()
        },
    )
