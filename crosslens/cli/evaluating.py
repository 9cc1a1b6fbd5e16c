"""`crosslens evaluate`."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from crosslens import evaluation
from crosslens.cli.indexing import reading_options
from crosslens.cli.output import show, show_table
from crosslens.cli.progress import progress_bar
from crosslens.corpus.errors import InputError
from crosslens.index.evaluation_results import Score

_OF_SEARCH, _OF_PROBES = ("sketches", "html"), ("train", "epochs", "seed")


def evaluate(options: Namespace) -> None:
    own, foreign = (_OF_PROBES, _OF_SEARCH) if options.probe else (_OF_SEARCH, _OF_PROBES)
    given = {name: value for name, value in vars(options).items() if value is not None}
    for name in given.keys() & foreign:
        raise InputError(f"--{name} {'does not go with' if options.probe else 'needs'} --probe.")
    passed_on = {name: given[name] for name in given.keys() & {*own, "runtime"}}
    with progress_bar("items") as progress:
        passed_on |= {"reading": reading_options(options), "progress": progress}
        (_probe if options.probe else _search)(options, passed_on)


def _search(options: Namespace, passed_on: dict[str, Any]) -> None:
    result = evaluation.evaluate(options.data, options.model or (), **passed_on)
    if options.json:
        return print(result.model_dump_json())
    for task in result.tasks:
        _show_table(task.title, {name: each.metrics for name, each in task.models.items()})
    show("Percentages [95% interval]; differences are from the first model, paired by query.")


def _probe(options: Namespace, passed_on: dict[str, Any]) -> None:
    with progress_bar("epochs") as training:
        passed_on |= {"methods": options.probe, "training_progress": training}
        result = evaluation.probe(options.data, options.model or (), **passed_on)
    if options.json:
        return print(result.model_dump_json())
    _show_table(result.title, result.models)
    show("Percentages [95% interval]; differences are from the first model, paired by item.")


def _show_table(title: str, models: Mapping[str, Mapping[Any, Score]]) -> None:
    rows = [["", *models]]
    for metric in next(iter(models.values())):
        rows.append([metric, *(str(scores[metric]) for scores in models.values())])
    show(title)
    show_table(rows)
