"""`crosslens evaluate` and `crosslens train`."""

from argparse import Namespace

from crosslens.cli.indexing import reading_options
from crosslens.cli.output import progress_bar, show
from crosslens.evaluation import evaluate as evaluate_data
from crosslens.models.training.options import LcaleOptions
from crosslens.training import train_lcale


def evaluate(options: Namespace) -> None:
    passed_on = {name: getattr(options, name) for name in ("sketches", "html", "runtime")}
    with progress_bar("items") as progress:
        evaluation = evaluate_data(
            options.data,
            options.model or (),
            reading=reading_options(options),
            progress=progress,
            **passed_on,
        )
    if options.json:
        return print(evaluation.model_dump_json())
    for task in evaluation.tasks:
        results = task.models.values()
        rows = [["", *task.models]]
        for metric in next(iter(results)).metrics:
            rows.append([metric, *(str(result.metrics[metric]) for result in results)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        show(task.title)
        for row in rows:
            show("  " + "   ".join(map(str.ljust, row, widths)).rstrip())
    show("Percentages [95% interval]; differences are from the first model, paired by query.")


def lcale(options: Namespace) -> None:
    names = (*LcaleOptions.model_fields, "sketches", "model", "runtime")
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    with progress_bar("items") as encoding, progress_bar("epochs") as training:
        manifest = train_lcale(
            options.data,
            options.out,
            reading=reading_options(options),
            encoding_progress=encoding,
            training_progress=training,
            **given,
        )
    for route, choice in manifest.training["validation"].items():
        new, trained = (
            "{:.1f} to {:.1f}".format(*(100 * each for each in choice[name]))
            for name in ("new", "trained")
        )
        blend = "left untrained" if choice["blend"] is None else f"blend {choice['blend']}"
        show(f"{route}: {blend}; mAP {new} on held-out classes, {trained} on trained ones.")
    classes, epoch = len(manifest.classes), manifest.training["epoch"]
    show(f"Wrote {options.out}: {classes} classes, {epoch} epochs.")
