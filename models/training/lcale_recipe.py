"""From labelled vectors to a bundle: validate LCALE on held-out classes, then train on all."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from crosslens.corpus.errors import InputError
from crosslens.models.arrays import Vectors
from crosslens.models.bundles import TRAINED_PICTURES, Blend, Bundle, Heads, Manifest
from crosslens.models.examples import Dataset
from crosslens.models.model import Model
from crosslens.models.statistics import damping, spread, within_class_residuals
from crosslens.models.training.checkpoints import Record
from crosslens.models.training.lcale import Labelled, Lcale
from crosslens.models.training.lcale_validation import (
    Choice,
    Fold,
    choose_blends,
    make_folds,
    routes_of,
    validate,
)
from crosslens.models.training.loop import Plan
from crosslens.models.training.options import LcaleOptions
from crosslens.models.training.series import Histories, Series, contents_of

_VALIDATE_EVERY = 5


def class_prompts(classes: list[str]) -> list[str]:
    return [f"a photo of a {name}" for name in classes]


def fit_lcale(
    model: Model,
    data: Dataset,
    encode_texts: Callable[[list[str]], Vectors],
    options: LcaleOptions,
    checkpoints: Path,
    progress: Callable[[int, int], None],
) -> tuple[Bundle, Histories]:
    """The bundle, and each run's history. `model` is the untrained one that encoded `data`."""
    if "sketch" in data:
        aligned = model.sketch_head(data["sketch"].vectors)
        data = data | {"sketch": replace(data["sketch"], vectors=aligned)}
    classes = sorted({name for each in data.values() for name in each.classes.tolist()})
    prompts = encode_texts(class_prompts(classes))
    names = dict(zip(classes, prompts, strict=True))
    decided = options.blend is not None or options.latent_only
    folds = [] if decided else make_folds(data, options.folds, options.seed)
    folds = [fold for fold in folds if all(map(len, fold.training.values()))]
    if not folds and not decided:
        raise InputError("There are too few examples to hold any out; add some, or give --blend.")
    deciding = chain([options.model_dump_json().encode()], contents_of(data))
    series = Series(checkpoints, deciding, options.epochs, progress, len(folds))
    run = partial(_run, series, data, names, options)
    for number, fold in enumerate(folds, 1):
        run(f"fold {number}", fold)
    epoch, choices = _choose(list(series.histories.values())) if folds else (options.epochs, {})
    heads = run("final", None, stop_after=epoch)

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
    return Bundle(manifest, Heads(heads.tensors | trained_on)), series.finish()


def _choose(histories: list[list[Record]]) -> tuple[int, dict[str, Choice]]:
    by_epoch = {
        records[0]["epoch"]: choose_blends([record["validation"] for record in records])
        for records in zip(*histories, strict=True)
        if "validation" in records[0]
    }
    epoch = max(by_epoch, key=lambda epoch: sum(each.gain for each in by_epoch[epoch].values()))
    return epoch, by_epoch[epoch]


def _run(
    series: Series,
    whole: Dataset,
    names: dict[str, Vectors],
    options: LcaleOptions,
    name: str,
    fold: Fold | None,
    stop_after: int | None = None,
) -> Heads:
    data = fold.training if fold else whole
    classes = np.unique(np.concatenate([each.classes for each in data.values()]))
    labelled = {
        str(modality): Labelled(
            _standardised(each.vectors), torch.from_numpy(np.searchsorted(classes, each.classes))
        )
        for modality, each in data.items()
    }
    class_inputs = _standardised(np.array([names[each] for each in classes]))
    sizes = options.model_dump(include={"latent", "hidden", "batch_size", "without"})
    statistics = _sketch_statistics(data)

    def heads_of(method: Lcale) -> Heads:
        return Heads(_encoders(method, data) | statistics)

    def measure(method: Lcale, epoch: int) -> Record:
        if not fold or (epoch % _VALIDATE_EVERY and epoch < options.epochs):
            return {}
        return {"validation": validate(heads_of(method), fold, whole)}

    checkpoint = series.checkpoint(name)
    plan = Plan(options.epochs, options.learning_rate, options.seed, checkpoint, stop_after)
    build = partial(Lcale, labelled, class_inputs, **sizes)
    return heads_of(series.train(name, build, plan, measure))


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
