"""Align a sketch's vector with photos, with no labels from the user."""

from collections.abc import Callable

from crosslens.models.arrays import Vectors, unit
from crosslens.models.backbone import Backbone
from crosslens.models.generic import GenericVectors


def load_sketch_head(backbone: Backbone, generic: GenericVectors) -> Callable[[Vectors], Vectors]:
    centre = 0.85 * generic.scribbles.mean(axis=0)
    return lambda vectors: unit(vectors - centre)
