"""Align a sketch's vector with photos, with no labels from the user.

Most of a sketch's vector says "this is a drawing". Taking that away leaves what was drawn.
"""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from crosslens.models.arrays import Vectors, times, unit
from crosslens.models.generic import GenericVectors
from crosslens.models.identity import BackboneId
from crosslens.models.statistics import damping, within_class_residuals

_SCRIBBLE_SHARE = 0.85


@dataclass(frozen=True)
class SketchHead:
    centre: Vectors
    matrix: Vectors

    def __call__(self, vectors: Vectors) -> Vectors:
        return unit(times(vectors - self.centre, self.matrix))


def shipped_name(backbone: BackboneId) -> str:
    return f"sketch-head-{(backbone.tuned_from or backbone.fingerprint)[:12]}.safetensors"


def load_sketch_head(backbone: BackboneId, generic: GenericVectors) -> SketchHead:
    """Statistics of real sketches where we ship them for this backbone; else of scribbles."""
    shipped = files("crosslens.models") / shipped_name(backbone)
    if not shipped.is_file():
        return scribble_head(generic)
    tensors = load(shipped.read_bytes())
    return SketchHead(**{name: each.astype(np.float32) for name, each in tensors.items()})


def scribble_head(generic: GenericVectors) -> SketchHead:
    centre = _SCRIBBLE_SHARE * generic.scribbles.mean(axis=0)
    return SketchHead(centre, np.eye(len(centre), dtype=np.float32))


def fit_sketch_head(
    sketches: Vectors, classes: NDArray[np.str_], centre: Vectors, class_names: Vectors
) -> SketchHead:
    """Damp how drawings of one thing differ, and stress how the names of things differ."""
    style = damping(within_class_residuals(sketches, classes), shrinkage=5)
    identity = np.eye(len(style), dtype=np.float32)
    nameable = identity - damping(class_names - class_names.mean(axis=0), shrinkage=0.1)
    return SketchHead(centre, style @ (identity + 2 * nameable))
