"""From labelled vectors to a bundle: validate LCALE on held-out classes, then train on all."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from crosslens.corpus.errors import InputError
from crosslens.models.arrays import Vectors
from crosslens.models.bundles import TRAINED_PICTURES, Blend, Bundle, Heads, Manifest
from crosslens.models.examples import Dataset
from crosslens.models.model import Model
from crosslens.models.statistics import damping, spread, within_class_residuals
from crosslens.models.training.lcale import Labelled, Lcale
from crosslens.models.training.loop import Plan, Record, train
from crosslens.models.training.options import LcaleOptions
from crosslens.models.training.validation import (
    Choice,
    Fold,
    choose_blends,
    make_folds,
    routes_of,
    validate,
)

_VALIDATE_EVERY = 5


def class_prompts(classes: list[str]) -> list[str]:
    return [f"a photo of a {name}" for name in classes]


def fit_lcale(
    model: Model,
    data: Dataset,
    options: LcaleOptions,
    checkpoints: Path,
    progress: Callable[[int, int], None],
) -> tuple[Bundle, dict[str, list[Record]]]:
    """The bundle, and each run's history. `model` is the untrained one that encoded `data`."""
    if "sketch" in data:
        aligned = model.sketch_head(data["sketch"].vectors)
        data = data | {"sketch": replace(data["sketch"], vectors=aligned)}
    classes = sorted({name for each in data.values() for name in each.classes.tolist()})
    names = dict(zip(classes, model.backbone.encode_texts(class_prompts(classes)), strict=True))
    decided = options.blend is not None or options.latent_only
    folds = [] if decided else make_folds(data, options.folds, options.seed)
    folds = [fold for fold in folds if all(map(len, fold.training.values()))]
    if not folds and not decided:
        raise InputError("There are too few examples to hold any out; add some, or give --blend.")
    runs = _Runs(data, names, options, checkpoints, progress, len(folds) + 1)
    for number, fold in enumerate(folds, 1):
        runs.run(f"fold {number}", fold)
    epoch, choices = _choose(list(runs.histories.values())) if folds else (options.epochs, {})
    heads = runs.run("final", None, stop_after=epoch)
    progress(runs.total_epochs, runs.total_epochs)

    fixed = Blend(backbone=0, latent=1) if options.latent_only else Blend(latent=options.blend or 0)
    blends = {f"{query}>{target}": fixed for query, target in routes_of(data) if decided}
    blends |= {
        route: Blend(latent=each.blend) for route, each in choices.items() if each.blend is not None
    }
    validation = {route: asdict(choice) for route, choice in choices.items()}
    manifest = Manifest(
        method="lcale",
        backbone=model.backbone.id,
        blends=blends,
        classes=classes,
        training={"options": options.model_dump(), "epoch": epoch, "validation": validation},
    )
    trained_on = {TRAINED_PICTURES: data["image"].hashes}
    return Bundle(manifest, Heads(heads.tensors | trained_on)), runs.histories


def _choose(histories: list[list[Record]]) -> tuple[int, dict[str, Choice]]:
    by_epoch = {
        records[0]["epoch"]: choose_blends([record["validation"] for record in records])
        for records in zip(*histories, strict=True)
        if "validation" in records[0]
    }
    epoch = max(by_epoch, key=lambda epoch: sum(each.gain for each in by_epoch[epoch].values()))
    return epoch, by_epoch[epoch]


class _Runs:
    def __init__(
        self,
        data: Dataset,
        names: dict[str, Vectors],
        options: LcaleOptions,
        checkpoints: Path,
        progress: Callable[[int, int], None],
        count: int,
    ) -> None:
        self._data, self._names, self._options, self._progress = data, names, options, progress
        self.histories: dict[str, list[Record]] = {}
        self.total_epochs = count * options.epochs
        digest = hashlib.sha256(options.model_dump_json().encode())
        for examples in data.values():
            digest.update(examples.vectors.tobytes() + examples.classes.tobytes())
        self._checkpoints = checkpoints / digest.hexdigest()[:16]

    def run(self, name: str, fold: Fold | None, stop_after: int | None = None) -> Heads:
        options, data = self._options, fold.training if fold else self._data
        classes = np.unique(np.concatenate([each.classes for each in data.values()]))
        labelled = {
            str(modality): Labelled(
                _standardised(each.vectors),
                torch.from_numpy(np.searchsorted(classes, each.classes)),
            )
            for modality, each in data.items()
        }
        class_inputs = _standardised(np.array([self._names[each] for each in classes]))
        sizes = options.model_dump(include={"latent", "hidden", "batch_size", "without"})
        statistics = _sketch_statistics(data)

        def after_epoch(method: Lcale, epoch: int) -> Record:
            self._progress(len(self.histories) * options.epochs + epoch, self.total_epochs)
            if not fold or (epoch % _VALIDATE_EVERY and epoch < options.epochs):
                return {}
            heads = Heads(_encoders(method, data) | statistics)
            return {"validation": validate(heads, fold, self._data)}

        checkpoint = self._checkpoints / f"{name}.safetensors"
        plan = Plan(options.epochs, options.learning_rate, options.seed, checkpoint, stop_after)
        method, history = train(lambda: Lcale(labelled, class_inputs, **sizes), plan, after_epoch)
        self.histories[name] = history
        return Heads(_encoders(method, data) | statistics)


def _standardised(vectors: Vectors) -> torch.Tensor:
    return torch.from_numpy((vectors - vectors.mean(axis=0)) / spread(vectors))


def _encoders(method: Lcale, data: Dataset) -> dict[str, Vectors]:
    """Each encoder's mean, with standardising and centring folded into its two layers."""
    tensors: dict[str, Vectors] = {}
    for modality, examples in data.items():
        state = {
            name: each.numpy() for name, each in method.encoders[modality].state_dict().items()
        }
        hidden = state["0.weight"] / spread(examples.vectors)
        hidden_bias = state["0.bias"] - hidden @ examples.vectors.mean(axis=0)
        output = state["2.weight"][: len(state["2.weight"]) // 2].copy()
        typical = np.maximum(examples.vectors @ hidden.T + hidden_bias, 0).mean(axis=0)
        layers = {
            "hidden": hidden,
            "hidden_bias": hidden_bias,
            "output": output,
            "output_bias": -output @ typical,
        }
        tensors |= {f"{modality}.{name}": each for name, each in layers.items()}
    return tensors


def _sketch_statistics(data: Dataset) -> dict[str, Vectors]:
    """What carries over to new classes: how these sketches, and these photos, vary within one."""
    if "sketch" not in data:
        return {}
    sketches, photos = (
        within_class_residuals(data[each].vectors, data[each].classes)
        for each in ("sketch", "image")
    )
    return {
        "sketch.centre": data["sketch"].vectors.mean(axis=0),
        "sketch.matrix": damping(sketches, shrinkage=10) @ damping(photos, shrinkage=15),
    }
