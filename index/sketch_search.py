"""Two ways in which the corpus itself, with no labels, sharpens a sketch query.

Both work on the backbone's half of a searched vector, and keep that half's length.
"""

from dataclasses import replace

import numpy as np

from crosslens.index.cursors import Cursor
from crosslens.index.scopes import Scope, Statistics
from crosslens.index.shelves import Shelf
from crosslens.index.vectors import VectorFile
from crosslens.models.arrays import Vectors, times, unit
from crosslens.models.statistics import damping, neighbour_residuals

PINNED = 10

# Picked on seen Sketchy classes. Below the smallest corpus, the statistics are mostly noise.
_SMALLEST_CORPUS = 200
_SAMPLE = 2048
_SHRINKAGE_AT_FULL_SAMPLE = 3
_EXPANSION = 1.0


def corpus_statistics(backbone: VectorFile, shelf: Shelf) -> Statistics:
    """The pictures' mean, and a map that damps the ways in which similar pictures differ."""
    rows = shelf.rows[shelf.alive]
    if len(rows) < _SMALLEST_CORPUS:
        return {}
    sample = backbone.read(np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE]))
    shrinkage = _SHRINKAGE_AT_FULL_SAMPLE * (_SAMPLE / len(sample)) ** 1.25
    return {"mean": sample.mean(axis=0), "damping": damping(neighbour_residuals(sample), shrinkage)}


def fitted_to_corpus(vector: Vectors, scope: Scope) -> Vectors:
    """A sketch says nothing of pose, light or background, so those should not rank its results."""
    if (matrix := scope.statistics().get("damping")) is None:
        return vector
    own, latent = np.split(vector, [len(matrix)])
    return np.concatenate([unit(times(own, matrix)) * np.linalg.norm(own), latent])


def expanded(cursor: Cursor, scope: Scope) -> Cursor:
    """Pin the ten best photos where they are, and rank the rest by likeness to them as well.

    Moving the best ones too would gain more, but would bury a photo that is the only match.
    """
    if not (statistics := scope.statistics()):
        return cursor
    best = scope.rank(cursor.vector, 2 * PINNED + 1)
    if len(best) <= PINNED or best.scores[PINNED] <= 0:
        return cursor
    anchors = best[:PINNED]
    photos = scope.vectors(anchors.parts) - statistics["mean"]
    vector, width = cursor.vector.copy(), photos.shape[1]
    common = unit(times(photos, statistics["damping"])).mean(axis=0)
    vector[:width] += _EXPANSION * np.linalg.norm(vector[:width]) * common
    rest = scope.rank(vector, 2 * PINNED + 1)
    leader = rest.scores[~np.isin(rest.parts, anchors.parts)].max(initial=0)
    if leader <= 0:
        return cursor
    # Scaled so that scores carry on downwards from the pinned ones.
    vector *= 0.998 * best.scores[PINNED] / leader
    return replace(cursor, vector=vector).pinning(anchors.parts, anchors.scores)
