"""Loss curves, as a table and as a plot."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

from crosslens.models.training.series import Histories


def write_curves(folder: Path, histories: Histories) -> None:
    terms = list({term: 0 for history in histories.values() for term in history[0]["losses"]})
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
            if term in history[0]["losses"]:
                losses = [each["losses"][term] for each in history]
                axes.plot(range(1, len(history) + 1), losses, label=run)
        axes.set(title=term, xlabel="epoch")
        axes.legend(fontsize="x-small")
    figure.savefig(folder / "losses.svg")
