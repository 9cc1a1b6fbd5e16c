"""Evaluation from Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crosslens.index.collection import PathLike
from crosslens.index.datasets import read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.evaluation import Evaluation, evaluate_models
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import Runtime, load_settings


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
    settings = load_settings(runtime=runtime)
    found = read_data(Path(data), Path(sketches) if sketches else None, reading)
    names = [os.fspath(each) for each in models] or list(filter(None, [settings.model]))
    loaded = {name: load_model(find_model(name, settings), settings) for name in names}
    if not loaded:
        own = found.default_model(settings)
        loaded = {(own.bundle or own.backbone).name: load_model(own, settings, found.collection)}
    evaluation = evaluate_models(found, loaded, progress)
    if html:
        from crosslens.index.evaluation_report import render_report

        Path(html).write_text(render_report(evaluation, found), encoding="utf-8")
    return evaluation
