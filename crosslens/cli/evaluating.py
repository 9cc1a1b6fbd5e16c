"""`crosslens evaluate`."""

from argparse import Namespace

from crosslens.cli.indexing import reading_options
from crosslens.cli.output import progress_bar, show
from crosslens.evaluation import evaluate as evaluate_data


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
