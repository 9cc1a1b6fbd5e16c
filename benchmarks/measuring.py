"""What the quality benchmarks share."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.corpus.labelled import class_name
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import no_progress
from crosslens.index.galleries import Gallery
from crosslens.models.examples import Dataset, Examples
from crosslens.models.loading import find_model, load_model
from crosslens.models.metrics import Hits, average_precision
from crosslens.models.model import Model
from crosslens.models.settings import DEFAULT_MODEL, load_settings


@cache
def default_model() -> Model:
    return load_model(find_model(DEFAULT_MODEL, load_settings()), load_settings())


@cache
def encoded(folder: Path, sketches: Path | None = None) -> Dataset:
    return encode_data(read_data(folder, sketches), default_model().backbone, no_progress)


def unseen_classes(data: Path) -> list[str]:
    return [class_name(each.name) for each in (data / "sketchy/unseen/photo").iterdir()]


def hits(
    gallery: Gallery,
    candidates: Examples,
    queries: Examples,
    by: str = "classes",
    route: tuple[Any, Any] = ("sketch", "image"),
    **query: Any,
) -> Hits:
    """Whether each result, over the whole gallery, shares the query's class or picture."""
    found = [
        gallery.ranked(*route, each, "all", len(candidates), **query) for each in queries.vectors
    ]
    return getattr(candidates, by)[np.array(found)] == getattr(queries, by)[:, None]


def mean_ap(found: Hits) -> float:
    return 100 * float(average_precision(found).mean())
