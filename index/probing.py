"""Measure what models' vectors know about classes: linear probe, k-NN and full fine-tuning."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from crosslens.corpus.errors import InputError
from crosslens.corpus.labelled import class_of
from crosslens.corpus.records import Record
from crosslens.index.datasets import Data, encode_photos
from crosslens.index.entries import Progress, no_progress
from crosslens.index.evaluation_results import Score
from crosslens.index.visuals import read_visuals
from crosslens.models import probes
from crosslens.models.arrays import Vectors, unit
from crosslens.models.examples import short_hash
from crosslens.models.metrics import Values
from crosslens.models.model import Model
from crosslens.models.picture_encoder import PictureEncoder

log = logging.getLogger(__name__)

Probe = Literal["linear", "knn", "finetune"]
_Frames = tuple[str, Record, bytes, Vectors]
"""A model's name; an item, its hash, and that model's vector of each of its frames."""

_ITEMS_AT_ONCE = 16


class ProbeOptions(BaseModel, frozen=True, extra="forbid"):
    methods: tuple[Probe, ...] = Field(("linear", "knn"), min_length=1)
    epochs: int = Field(20, ge=1, description="Of fine-tuning.")
    seed: int = Field(0, ge=0, lt=2**32)


class Probing(BaseModel):
    classes: int
    training_items: int
    test_items: int
    models: dict[str, dict[Probe, Score]] = Field(description="Accuracy, by model and method.")

    @property
    def title(self) -> str:
        counts = f"{self.training_items:,} training items, {self.test_items:,} test items"
        return f"accuracy on {self.classes:,} classes ({counts})"


class _Item(NamedTuple):
    record: Record
    hash: bytes
    vectors: dict[str, Vectors]
    """By model."""


class _Side(NamedTuple):
    """The training items, or the test items."""

    data: Data
    items: list[_Item]

    @property
    def labels(self) -> probes.Labels:
        return np.array([class_of(item.record) for item in self.items], str)

    def vectors(self, model: str) -> Vectors:
        return np.array([item.vectors[model] for item in self.items])

    def thumbnails(self) -> Iterator[list[bytes]]:
        own = replace(self.data, photos=[item.record for item in self.items])
        visuals = read_visuals(own, no_progress)
        for item in self.items:
            if not (visual := next(visuals, None)) or visual.hash != item.hash:
                raise InputError(f"{item.record.id!r} changed while it was being measured.")
            yield visual.thumbnails


def probe_models(
    data: Data,
    training_data: Data | None,
    models: dict[str, Model],
    options: ProbeOptions,
    progress: Progress,
    training_progress: Progress,
) -> Probing:
    """Without `training_data`, a quarter of each class is the test, and the rest trains."""
    lacking = [name for name, model in models.items() if not model.reads_thumbnails]
    if "finetune" in options.methods and lacking:
        raise InputError(
            f"Fine-tuning needs a bundle from `train moco --encoder`, and {lacking[0]} is not one."
        )
    sides = [_encoded(each, models, progress) for each in (training_data, data) if each]
    training, test = _without_copies(*sides) if training_data else _divided(sides[0], options.seed)
    _check(training, test)
    for name, model in models.items():
        _warn_if_trained_on(name, model, test)
    right: dict[str, dict[Probe, Values]] = {name: {} for name in models}
    for method in dict.fromkeys(options.methods):
        found: Iterable[probes.Labels]
        if method == "finetune":
            found = map(_fine_tuner(training, test, options, training_progress), models.values())
        else:
            classify = probes.linear_probe if method == "linear" else probes.nearest_neighbours
            found = [
                classify(training.vectors(name), training.labels, test.vectors(name))
                for name in models
            ]
        for name, labels in zip(models, found, strict=True):
            right[name][method] = 100.0 * (labels == test.labels)
    first, items = next(iter(right.values())), np.arange(len(test.items)).astype(str)
    return Probing(
        classes=len(set(training.labels)),
        training_items=len(training.items),
        test_items=len(test.items),
        models={
            name: {method: Score.of(values, items, first[method]) for method, values in own.items()}
            for name, own in right.items()
        },
    )


def _encoded(data: Data, models: dict[str, Model], progress: Progress) -> _Side:
    """The items with a class that every model can read. Copies of a file count once."""
    labelled = [replace(record, texts=()) for record in data.photos if class_of(record)]
    if not labelled:
        raise InputError("Probes need pictures or videos in class folders, or a label column.")
    items: dict[str, _Item] = {}
    data = replace(data, photos=labelled)
    for name, record, key, frames in chain(
        _by_own_encoders(data, models, progress), _by_backbones(data, models, progress)
    ):
        item = items.setdefault(record.id, _Item(record, key, {}))
        item.vectors[name] = unit(frames.mean(axis=0))
    whole = {item.hash: item for item in items.values() if len(item.vectors) == len(models)}
    return _Side(data, list(whole.values()))


def _by_own_encoders(data: Data, models: dict[str, Model], progress: Progress) -> Iterator[_Frames]:
    encoders = {name: _own_encoder(each) for name, each in models.items() if each.reads_thumbnails}
    visuals = read_visuals(data, progress)
    while encoders and (batch := list(islice(visuals, _ITEMS_AT_ONCE))):
        ends = np.cumsum([len(visual.thumbnails) for visual in batch])
        for name, encoder in encoders.items():
            vectors = encoder([each for visual in batch for each in visual.thumbnails])
            for visual, frames in zip(batch, np.split(vectors, ends[:-1]), strict=True):
                yield name, visual.record, visual.hash, frames


def _by_backbones(data: Data, models: dict[str, Model], progress: Progress) -> Iterator[_Frames]:
    """A bundle is judged by what it learned: its latent vectors, where it has any."""
    for name, model in models.items():
        contents = {} if model.reads_thumbnails else encode_photos(data, model.backbone, progress)
        for record in data.photos:
            if frames := [each for each in contents.get(record.id, ()) if each.kind != "text"]:
                vectors = np.array([each.vector for each in frames])
                if model.bundle and model.bundle.latent_dimension:
                    vectors = model.bundle.heads.latent("image", vectors)
                yield name, record, frames[0].hash, vectors


def _own_encoder(model: Model) -> PictureEncoder:
    assert model.bundle and model.bundle.manifest.encoder
    return PictureEncoder(model.bundle.manifest.encoder, model.bundle.heads.tensors)


def _divided(side: _Side, seed: int) -> tuple[_Side, _Side]:
    held = probes.held_out(side.labels, seed)
    training, test = ([side.items[n] for n in np.flatnonzero(rows)] for rows in (~held, held))
    return _Side(side.data, training), _Side(side.data, test)


def _without_copies(training: _Side, test: _Side) -> tuple[_Side, _Side]:
    known = {item.hash for item in training.items}
    new = [item for item in test.items if item.hash not in known]
    if copies := len(test.items) - len(new):
        log.warning("Left out %d test items that are also in the training data.", copies)
    return training, _Side(test.data, new)


def _check(training: _Side, test: _Side) -> None:
    classes = set(training.labels.tolist())
    if len(classes) < 2:
        raise InputError(f"Probes need at least 2 classes to train on, and found {len(classes)}.")
    if not test.items:
        raise InputError("No item is left to test on, apart from those that the probes train on.")
    if strays := set(test.labels.tolist()) - classes:
        raise InputError(f"The training data has no example of the class {min(strays)!r}.")


def _warn_if_trained_on(name: str, model: Model, test: _Side) -> None:
    if model.bundle and (known := model.bundle.trained_pictures) is not None:
        count = np.isin([short_hash(item.hash) for item in test.items], known).sum()
        if count:
            log.warning("%s was trained on %d of the test items, which flatters it.", name, count)


def _fine_tuner(
    training: _Side, test: _Side, options: ProbeOptions, progress: Progress
) -> Callable[[Model], probes.Labels]:
    """Models that read pictures of one size share them."""
    from crosslens.models.training.fine_tuning import fine_tuned
    from crosslens.models.training.footage import Footage

    @cache
    def footage(side: int) -> Footage:
        return Footage(chain(training.thumbnails(), test.thumbnails()), side)

    def tune(model: Model) -> probes.Labels:
        start = _own_encoder(model).network
        shown, labels = footage(start.shape.side), training.labels
        return fine_tuned(start, shown, labels, options.epochs, options.seed, progress)

    return tune
