"""Whether a new model searches no worse than the old, by paired intervals."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from crosslens.index.comparison_data import FEWEST_PICTURES, Pair, Rivals
from crosslens.index.datasets import Data
from crosslens.index.evaluation import TaskResult, compare_models

LEEWAY = 2.5
"""Widens the margin of noisy figures: the few generic queries', and MRR where mAP stands by."""

_QUERIES = 1000
_FEWEST_QUERIES = 10

Verdict = Literal["no loss", "unclear", "worse"]


class Finding(BaseModel):
    """In percent."""

    queries: str = Field(description="Which: held out, of seen or unseen classes, or generic.")
    route: str
    metric: str
    count: int
    old: float
    new: float
    interval: tuple[float, float] = Field(description="95%, of new minus old, paired by query.")
    margin: float
    verdict: Verdict


class Comparison(BaseModel):
    findings: list[Finding]
    objection: str | None


def compare(rivals: Rivals, check: Data | None, margin: float) -> Comparison:
    own = rivals.from_data(check) if check else rivals.from_collection()
    findings = list(_findings(rivals, own, None, margin)) if own else []
    too_little = not findings
    findings += _findings(rivals, rivals.generic(), "generic", LEEWAY * margin)

    def first(verdict: Verdict) -> str | None:
        found = (each for each in findings if each.verdict == verdict)
        return next((f"{each.route} search by {each.queries} queries" for each in found), None)

    objection = None
    if worse := first("worse"):
        objection = f"The new model is worse at {worse}."
    elif too_little:
        objection = (
            f"There is too little to compare on: it takes {FEWEST_PICTURES} captioned pictures "
            "that training is known not to have used, in the collection or in --check DATA."
        )
    elif unclear := first("unclear"):
        objection = f"There is too little to compare on to rule out a loss in {unclear}."
    return Comparison(findings=findings, objection=objection)


def _findings(rivals: Rivals, data: Pair, name: str | None, margin: float) -> Iterator[Finding]:
    """Seen and unseen classes count apart, so that gains on one cannot hide a loss on the other."""
    sides = {"old": (rivals.old, data[0]), "new": (rivals.new, data[1])}
    for task in compare_models(sides, _QUERIES, mixed_only=True).tasks:
        if task.queries < _FEWEST_QUERIES:
            continue
        queries = name or ("held-out" if task.classes == "all" else f"{task.classes}-class")
        measured = task.models["old"].metrics
        if by_class := "mAP@all" in measured:
            yield _finding(task, queries, "mAP@all", margin)
        if "MRR" in measured and not name:
            yield _finding(task, queries, "MRR", LEEWAY * margin if by_class else margin)


def _finding(task: TaskResult, queries: str, metric: str, margin: float) -> Finding:
    old, new = (task.models[side].metrics[metric] for side in ("old", "new"))
    assert new.difference_interval
    low, high = new.difference_interval
    return Finding(
        queries=queries,
        route=f"{task.query} to {task.target}",
        metric=metric,
        count=task.queries,
        old=old.value,
        new=new.value,
        interval=(low, high),
        margin=margin,
        verdict="no loss" if low >= -margin else "worse" if high < 0 else "unclear",
    )
