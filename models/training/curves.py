"""Loss curves, as a table and as a plot."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from crosslens.models.training.loop import Record


def write_curves(folder: Path, histories: dict[str, list[Record]]) -> None:
    terms = list(next(iter(histories.values()))[0]["losses"])
    with (folder / "losses.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ["run", "epoch", *terms])
        table.writeheader()
        for run, history in histories.items():
            table.writerows(
                {"run": run, "epoch": each["epoch"], **each["losses"]} for each in history
            )
    figure = Figure(figsize=(2.6 * len(terms), 2.8), layout="constrained")
    for axes, term in zip(figure.subplots(1, len(terms), squeeze=False)[0], terms, strict=True):
        for run, history in histories.items():
            axes.plot(
                range(1, len(history) + 1), [each["losses"][term] for each in history], label=run
            )
        axes.set(title=term, xlabel="epoch")
    axes.legend()
    figure.savefig(folder / "losses.svg")
