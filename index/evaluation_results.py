"""What an evaluation reports."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from crosslens.models.arrays import Modality
from crosslens.models.metrics import Values, bootstrap_interval

Target = Literal["image", "text"]


class Score(BaseModel):
    """In percent, with 95% bootstrap intervals."""

    value: float
    interval: tuple[float, float]
    groups: int = Field(0, exclude=True, description="How many independent pictures it rests on.")
    difference: float | None = Field(None, description="From the first model.")
    difference_interval: tuple[float, float] | None = Field(None, description="Paired.")

    @classmethod
    def of(cls, values: Values, groups: NDArray[np.str_], first: Values) -> Self:
        """`first` has the first model's values of the same queries: NaN where none applies."""
        applies = ~np.isnan(values)
        own, groups = values[applies], groups[applies]
        interval = bootstrap_interval(own, groups)
        score = cls(value=own.mean(), interval=interval, groups=len(set(groups.tolist())))
        if values is not first:
            differences = own - first[applies]
            score.difference = float(differences.mean())
            score.difference_interval = bootstrap_interval(differences, groups)
        return score

    def __str__(self) -> str:
        if self.difference_interval:
            low, high = self.difference_interval
            return f"{self.value:.1f} ({self.difference:+.1f} [{low:+.1f}, {high:+.1f}])"
        return f"{self.value:.1f} [{self.interval[0]:.1f}, {self.interval[1]:.1f}]"


class Miss(BaseModel):
    query: str
    results: list[str]
    right: list[bool]


class ModelResult(BaseModel):
    metrics: dict[str, Score]
    found_by_rank: list[float] = Field(exclude=True, description="R@K or P@K for K = 1, 2, ...")
    worst: list[Miss]


class TaskResult(BaseModel):
    query: Modality
    target: Target
    classes: str = Field(description="Of the queries: all, seen or unseen.")
    gallery: str = Field(description="The same, or mixed: seen and unseen together.")
    queries: int
    gallery_size: int
    models: dict[str, ModelResult]

    @property
    def title(self) -> str:
        split = "" if self.classes == "all" else f", {self.classes} classes"
        split += ", mixed gallery" if self.gallery == "mixed" else ""
        counts = f"{self.queries:,} queries, {self.gallery_size:,} candidates"
        return f"{self.query} to {self.target}{split} ({counts})"


class Evaluation(BaseModel):
    tasks: list[TaskResult]
