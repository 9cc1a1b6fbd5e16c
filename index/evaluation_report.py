"""An evaluation as one HTML file that loads nothing from elsewhere."""

import base64
import io
from functools import cache
from importlib.resources import files

from jinja2 import Environment
from matplotlib.figure import Figure

from crosslens.corpus.errors import InputError
from crosslens.corpus.pictures import decode_picture, make_thumbnail
from crosslens.corpus.sketches import read_sketch
from crosslens.index.datasets import Data
from crosslens.index.evaluation_results import Evaluation, TaskResult


def render_report(evaluation: Evaluation, data: Data) -> str:
    records = {
        "image": {record.id: record for record in data.photos},
        "sketch": {record.id: record for record in data.sketches},
    }

    @cache
    def picture(modality: str, name: str) -> str | None:
        if modality == "text" or not (read := records[modality][name].read):
            return None
        try:
            pixels = read_sketch(read()) if modality == "sketch" else decode_picture(read()).pixels
        except (InputError, OSError):  # A collection has vectors even for files that have gone.
            return None
        return _data_uri("image/jpeg", make_thumbnail(pixels, 160))

    template = (files("crosslens.index") / "evaluation_report.html").read_text("utf-8")
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    return page.render(tasks=evaluation.tasks, picture=picture, plot=_plot)


def _plot(task: TaskResult) -> str:
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    for name, result in task.models.items():
        ranks = range(1, len(result.found_by_rank) + 1)
        axes.plot(ranks, result.found_by_rank, label=" " + name[-40:].replace("$", r"\$"))
    metric = "P@K" if "mAP@all" in result.metrics else "R@K"
    axes.set(xlabel="K", ylabel=f"{metric}, %", xscale="log", ylim=(0, 101))
    axes.legend(fontsize="small")
    figure.savefig(output := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return _data_uri("image/png", output.getvalue())


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
