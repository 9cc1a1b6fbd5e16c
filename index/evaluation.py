"""Measure models on labelled data, through the code that serves queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from crosslens.corpus.errors import InputError
from crosslens.corpus.labelled import folders_of
from crosslens.index.datasets import Data, encode_data
from crosslens.index.entries import Progress
from crosslens.index.galleries import Gallery, temporary_gallery
from crosslens.models import metrics
from crosslens.models.arrays import Modality
from crosslens.models.examples import Dataset, Examples
from crosslens.models.model import Model

Target = Literal["image", "text"]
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


class Score(BaseModel):
    """In percent, with 95% bootstrap intervals."""

    value: float
    interval: tuple[float, float]
    groups: int = Field(0, exclude=True, description="How many independent pictures it rests on.")
    difference: float | None = Field(None, description="From the first model.")
    difference_interval: tuple[float, float] | None = Field(None, description="Paired.")

    def __str__(self) -> str:
        if self.difference_interval:
            low, high = self.difference_interval
            return f"{self.value:.1f} ({self.difference:+.1f} [{low:+.1f}, {high:+.1f}])"
        return f"{self.value:.1f} [{self.interval[0]:.1f}, {self.interval[1]:.1f}]"


class Miss(BaseModel):
    query: str
    results: list[str]
    right: list[bool]


class ModelResult(BaseModel):
    metrics: dict[str, Score]
    found_by_rank: list[float] = Field(exclude=True, description="R@K or P@K for K = 1, 2, ...")
    worst: list[Miss]


class TaskResult(BaseModel):
    query: Modality
    target: Target
    classes: str = Field(description="Of the queries: all, seen or unseen.")
    gallery: str = Field(description="The same, or mixed: seen and unseen together.")
    queries: int
    gallery_size: int
    models: dict[str, ModelResult]

    @property
    def title(self) -> str:
        split = "" if self.classes == "all" else f", {self.classes} classes, {self.gallery} gallery"
        counts = f"{self.queries:,} queries, {self.gallery_size:,} candidates"
        return f"{self.query} to {self.target}{split} ({counts})"


class Evaluation(BaseModel):
    tasks: list[TaskResult]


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
    size, by_class, by_pair = int(allowed.sum()), has_class[chosen].any(), has_pair[chosen].any()
    values, curves, tops = defaultdict(list), [], []
    for row in chosen:
        depth = size if has_class[row] else _CURVE_DEPTH
        found = gallery.ranked(
            modality, target, queries.vectors[row], within, depth, queries.thumbnails.item(row)
        )
        if modality == target:
            found = found[candidates.names[found] != queries.names[row]]
        if by_pair:
            hits = np.array(
                [[name in pairs[row] for name in candidates.names[found[:_CURVE_DEPTH]]]]
            )
            for k in (1, 5, 10):
                values[f"R@{k}"].append(metrics.recall_at(hits, k)[0] if pairs[row] else np.nan)
            values["MRR"].append(metrics.reciprocal_rank(hits)[0] if pairs[row] else np.nan)
            curve = np.maximum.accumulate(hits[0]).astype(float)
        if has_class[row]:
            hits = (candidates.classes[found] == queries.classes[row])[None]
            top = hits[0, :_CURVE_DEPTH]
            curve = top.cumsum() / np.arange(1, len(top) + 1)
        if by_class:
            measures = {"mAP@all": metrics.average_precision(hits)}
            measures |= {f"P@{k}": metrics.precision_at(hits, k) for k in (10, 100) if k <= size}
            for name, [value] in measures.items():
                values[name].append(value if has_class[row] else np.nan)
        if has_class[row] or not by_class:
            curves.append(curve)
        results = candidates.names[found[:5]].tolist()
        tops.append(Miss(query=queries.names[row], results=results, right=hits[0, :5].tolist()))
    badness = np.argsort(values["mAP@all"] if by_class else np.sum(curves, axis=1), kind="stable")
    return _Measured(
        queries.groups[chosen],
        size,
        {name: 100 * np.array(each) for name, each in values.items()},
        (100 * np.mean(curves, axis=0)).tolist(),
        [tops[row] for row in badness[:_WORST]],
    )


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

    def score(result: _Measured, metric: str) -> Score:
        applies = ~np.isnan(result.values[metric])
        values, groups = result.values[metric][applies], result.groups[applies]
        interval = metrics.bootstrap_interval(values, groups)
        alone = Score(value=values.mean(), interval=interval, groups=len(set(groups.tolist())))
        if result is not first:
            differences = values - first.values[metric][applies]
            alone.difference = float(differences.mean())
            alone.difference_interval = metrics.bootstrap_interval(differences, groups)
        return alone

    return TaskResult(
        query=query,
        target=target,
        classes=classes,
        gallery=gallery,
        queries=len(first.groups),
        gallery_size=first.gallery_size,
        models={
            name: ModelResult(
                metrics={metric: score(result, metric) for metric in result.values},
                found_by_rank=result.curve,
                worst=result.worst,
            )
            for name, result in results.items()
        },
    )
