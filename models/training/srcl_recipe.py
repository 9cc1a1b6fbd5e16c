"""From captioned pictures to a bundle: validate SRCL on held-out data, then train on all."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crosslens.corpus.errors import InputError
from crosslens.models.anchors import MOST_ANCHORS, anchor_tensors
from crosslens.models.arrays import Modality
from crosslens.models.bundles import CROSS_MODAL, TRAINED_PICTURES, Blend, Bundle, Heads, Manifest
from crosslens.models.examples import Dataset
from crosslens.models.identity import BackboneId
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import Fold, has_classes, owners_of, paired, split_pairs
from crosslens.models.training.series import Histories
from crosslens.models.training.srcl_runs import Runs, Tensors
from crosslens.models.training.srcl_validation import Trial, choose_blend, gain, mean_figures

if TYPE_CHECKING:
    from crosslens.models.training.tower_tuning import FrozenTowers, TowerChanges

TOWER_SHARES = (0.25, 0.5, 0.75, 1)


def fit_srcl(
    backbone: BackboneId,
    data: Dataset,
    options: SrclOptions,
    checkpoints: Path,
    progress: Callable[[int, int], None],
    towers: "FrozenTowers | None" = None,
) -> tuple[Bundle, Histories]:
    """The bundle, and each run's history. `backbone` encoded `data`; `towers` are its, to tune."""
    data = paired(data)
    folds = [] if options.plain else split_pairs(data, options.folds, options.seed)
    if not folds and not options.plain:
        raise InputError("The pictures are too alike to hold any out; add others, or use --plain.")
    runs = Runs(backbone, data, options, checkpoints, progress, len(folds))
    by_class = has_classes(data["image"])
    before = _figures(folds, by_class)
    report: dict[str, Any] = {"options": options.model_dump(), "held_out_by_class": by_class}
    tensors: Tensors = {}
    if towers:
        share, folds = _tower_share(runs, towers, folds, before, by_class) if folds else (1, [])
        report["tower_share"], fold_tensors = share, [tensors] * len(folds)
        if share:
            changes = runs.towers("final", data, towers)
            changes.share = share
            backbone = towers.write_merged(changes, checkpoints / "backbone")
            data = data if options.plain else runs.encoded(changes, data)
    else:
        fold_tensors = [
            runs.adapters(f"fold {n}", each.training) for n, each in enumerate(folds, 1)
        ]
        tensors = runs.adapters("final", data)

    blends: dict[str, Blend] = {}
    if folds:
        heads = [
            Heads(each | anchors_of(fold.training) | runs.fusion(f"fold {n}", fold.training))
            for n, (fold, each) in enumerate(zip(folds, fold_tensors, strict=True), 1)
        ]
        blends, report["validation"] = _blends(folds, heads, before, by_class)
        if not any(blend.latent for blend in blends.values()):
            tensors = {}
        if blends:
            tensors |= anchors_of(data)
        if any(blend.rerank for blend in blends.values()):
            tensors |= runs.fusion("final", data)
    elif not towers:
        blends = {f"{query}>{target}": Blend(backbone=0, latent=1) for query, target in CROSS_MODAL}
    classes = sorted(set(data["image"].classes.tolist()) - {""})
    manifest = Manifest(
        method="srcl", backbone=backbone, blends=blends, classes=classes, training=report
    )
    heads_of_all = Heads(tensors | {TRAINED_PICTURES: data["image"].hashes})
    return Bundle(manifest, heads_of_all), runs.series.finish()


def _figures(folds: list[Fold], by_class: bool) -> dict[Modality, dict[str, float]]:
    """Of the folds' vectors as they are, by the query's modality."""
    return {
        query: mean_figures((Trial(fold, Heads({}), query, by_class) for fold in folds), Blend())
        for query, _ in CROSS_MODAL
    }


def _blends(
    folds: list[Fold], heads: list[Heads], before: dict[Modality, dict[str, float]], by_class: bool
) -> tuple[dict[str, Blend], dict[str, Any]]:
    """By route: the blend where one gains, and the figures before and after."""
    blends, figures = {}, {}
    for query, target in CROSS_MODAL:
        trials = [Trial(*each, query, by_class) for each in zip(folds, heads, strict=True)]
        blend, route = choose_blend(trials, before[query], heads[0]), f"{query}>{target}"
        if blend.latent or blend.hubness or blend.rerank:
            blends[route] = blend
        after = mean_figures(trials, blend)
        figures[route] = {name: (value, after[name]) for name, value in before[query].items()}
    return blends, figures


def _tower_share(
    runs: Runs,
    towers: "FrozenTowers",
    folds: list[Fold],
    before: dict[Modality, dict[str, float]],
    by_class: bool,
) -> tuple[float, list[Fold]]:
    """How much of the fine-tune to keep, and the folds as that much of it encodes them."""
    tuned = [runs.towers(f"fold {n}", each.training, towers) for n, each in enumerate(folds, 1)]

    def encoded(share: float, part: Dataset, changes: "TowerChanges") -> Dataset:
        changes.share = share
        return runs.encoded(changes, part)

    best_gain, best_share, best_folds = 0.0, 0.0, folds
    for share in TOWER_SHARES:
        tried = [
            replace(fold, held_out=encoded(share, fold.held_out, changes))
            for fold, changes in zip(folds, tuned, strict=True)
        ]
        after = _figures(tried, by_class)
        if (gained := sum(gain(before[query], after[query]) for query in before)) > best_gain:
            best_gain, best_share, best_folds = gained, share, tried
    if not best_share:
        return 0, folds
    return best_share, [
        replace(fold, training=encoded(best_share, fold.training, changes))
        for fold, changes in zip(best_folds, tuned, strict=True)
    ]


def anchors_of(data: Dataset) -> Tensors:
    random, samples = np.random.default_rng(0), {}
    for modality, each in data.items():
        rows = random.permutation(np.unique(each.hashes, return_index=True)[1])[:MOST_ANCHORS]
        pictures = owners_of(data)[rows] if modality == "text" else rows
        samples[modality] = each.vectors[rows], pictures
    return {
        f"anchors.{modality}.{name}": tensor
        for modality, other in CROSS_MODAL
        for name, tensor in anchor_tensors(*samples[modality], *samples[other]).items()
    }
