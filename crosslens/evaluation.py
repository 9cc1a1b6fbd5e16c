"""Evaluation from Python."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from crosslens.index.datasets import Data, read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.evaluation import evaluate_models
from crosslens.index.evaluation_results import Evaluation
from crosslens.index.python_files import PathLike, as_path
from crosslens.index.validation import checked
from crosslens.models.loading import find_model, load_model
from crosslens.models.model import Model
from crosslens.models.settings import Runtime, load_settings

if TYPE_CHECKING:
    from crosslens.index.probing import Probing


def evaluate(
    data: PathLike,
    models: Sequence[PathLike] = (),
    *,
    sketches: PathLike | None = None,
    html: PathLike | None = None,
    reading: dict[str, Any] | None = None,
    runtime: Runtime | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Measure each model on `data`, a source or a collection, and compare it with the first."""
    found = read_data(data, sketches, reading)
    evaluation = evaluate_models(found, _loaded(models, found, runtime), progress)
    if html:
        from crosslens.index.evaluation_report import render_report

        as_path(html).write_text(render_report(evaluation, found), encoding="utf-8")
    return evaluation


def probe(
    data: PathLike,
    models: Sequence[PathLike] = (),
    *,
    train: PathLike | None = None,
    reading: dict[str, Any] | None = None,
    runtime: Runtime | None = None,
    progress: Progress = no_progress,
    training_progress: Progress = no_progress,
    **options: Any,
) -> "Probing":
    """Each model's accuracy on the classes of `data`, with classifiers that are fitted on `train`.

    Without `train`, they are fitted on three quarters of each class and tested on the rest.
    `options` are the fields of `ProbeOptions`.
    """
    from crosslens.index.probing import ProbeOptions, probe_models  # scikit-learn takes a while.

    chosen, found = checked(ProbeOptions, options), read_data(data, None, reading)
    training = read_data(train, None, reading) if train else None
    loaded = _loaded(models, found, runtime)
    return probe_models(found, training, loaded, chosen, progress, training_progress)


def _loaded(models: Sequence[PathLike], data: Data, runtime: Runtime | None) -> dict[str, Model]:
    settings = load_settings(runtime=runtime)
    if names := [os.fspath(each) for each in models] or list(filter(None, [settings.model])):
        return {name: load_model(find_model(name, settings), settings) for name in names}
    own = data.default_model(settings)
    return {(own.bundle or own.backbone).name: load_model(own, settings, data.collection)}
