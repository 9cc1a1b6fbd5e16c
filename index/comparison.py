"""Whether a new model searches no worse than the old, by paired intervals."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from crosslens.index.comparison_data import FEWEST_PICTURES, Rivals, Trial
from crosslens.index.datasets import Data
from crosslens.index.evaluation import Choice, compare_models
from crosslens.index.evaluation_results import TaskResult

LEEWAY = 2.5
"""Widens the margin of noisy figures: the generic queries', and MRR beside a gain in mAP."""

_NEEDS = {
    "text to image": "captions",
    "image to text": "captions",
    "sketch to image": "sketches",
    "image to image": "classes",
}
_QUERIES = 1000
_PICTURES_FOR_AN_INTERVAL = 20

Verdict = Literal["no loss", "unclear", "worse"]


class Finding(BaseModel):
    """In percent."""

    queries: str = Field(description="Which: held out, of seen or unseen classes, or generic.")
    route: str
    metric: str
    pictures: int
    old: float
    new: float
    interval: tuple[float, float] = Field(description="95%, of new minus old, paired by query.")
    margin: float
    verdict: Verdict


class Comparison(BaseModel):
    findings: list[Finding]
    objection: str | None


def compare(rivals: Rivals, check: Data | None, margin: float) -> Comparison:
    trial = rivals.from_data(check) if check else rivals.from_collection()
    own: list[Finding] = []
    if trial and trial.size >= FEWEST_PICTURES:
        for task in _tasks(rivals, trial):
            own += _own_findings(task, margin)
    generic = _tasks(rivals, rivals.generic())
    findings = own + [
        _finding(task, "generic", "mAP@all", margin, lenient=True) for task in generic
    ]

    def first(verdict: Verdict) -> str | None:
        found = (each for each in findings if each.verdict == verdict)
        return next((f"{each.route} search by {each.queries} queries" for each in found), None)

    objection, too_little = None, "There is too little to compare on"
    if worse := first("worse"):
        objection = f"The new model is worse at {worse}."
    elif not own:
        objection = (
            f"{too_little}: it takes {FEWEST_PICTURES} captioned pictures that training is known "
            "not to have used, in the collection or in --check DATA."
        )
    elif untried := sorted(_changed_routes(rivals) - {each.route for each in own}):
        objection = (
            f"{too_little}: {untried[0]} search would change, and trying it takes --check DATA "
            f"with {_NEEDS[untried[0]]}."
        )
    elif unclear := first("unclear"):
        objection = f"{too_little} to rule out a loss in {unclear}."
    return Comparison(findings=findings, objection=objection)


def _changed_routes(rivals: Rivals) -> set[str]:
    old, new = rivals.old, rivals.new
    routes = {route for each in (old.bundle, new.bundle) if each for route in each.manifest.blends}
    if old.id.backbone.fingerprint != new.id.backbone.fingerprint:
        routes |= {"text>image", "image>text"}
    return {route.replace(">", " to ") for route in routes} & _NEEDS.keys()


def _tasks(rivals: Rivals, trial: Trial) -> list[TaskResult]:
    """Seen and unseen classes count apart, so that gains on one cannot hide a loss on the other."""
    sides = {"old": (rivals.old, trial.data[0]), "new": (rivals.new, trial.data[1])}
    bundle = rivals.new.bundle or rivals.old.bundle
    seen = set(bundle.manifest.classes) - {""} if bundle else None
    return compare_models(sides, seen, Choice(_QUERIES, trial.bystanders, mixed_only=True)).tasks


def _own_findings(task: TaskResult, margin: float) -> Iterator[Finding]:
    queries = "held-out" if task.classes == "all" else f"{task.classes}-class"
    gains_by_class = False
    if "mAP@all" in (measured := task.models["old"].metrics):
        yield (by_class := _finding(task, queries, "mAP@all", margin))
        gains_by_class = by_class.interval[0] > 0
    if "MRR" in measured:
        yield _finding(task, queries, "MRR", margin, lenient=gains_by_class)


def _finding(
    task: TaskResult, queries: str, metric: str, margin: float, lenient: bool = False
) -> Finding:
    old, new = (task.models[side].metrics[metric] for side in ("old", "new"))
    assert new.difference_interval
    low, high = new.difference_interval
    # So few pictures give an interval that could never be narrow enough, nor be trusted.
    by_mean = lenient or new.groups < _PICTURES_FOR_AN_INTERVAL
    judged = new.value - old.value if by_mean else low
    margin *= LEEWAY if lenient else 1
    return Finding(
        queries=queries,
        route=f"{task.query} to {task.target}",
        metric=metric,
        pictures=new.groups,
        old=old.value,
        new=new.value,
        interval=(low, high),
        margin=margin,
        verdict="no loss" if judged >= -margin else "worse" if high < 0 else "unclear",
    )
