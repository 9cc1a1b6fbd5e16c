"""Covariances, and the linear maps made from them that quieten what does not tell things apart."""

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Vectors


def spread(vectors: Vectors) -> float:
    """What to divide centred vectors by, for a network's input."""
    return float((vectors - vectors.mean(axis=0)).std()) + 1e-6


def within_class_residuals(vectors: Vectors, classes: NDArray[np.str_]) -> Vectors:
    names, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
    sums = np.zeros((len(names), vectors.shape[1]), np.float32)
    np.add.at(sums, numbers, vectors)
    return (vectors - (sums / counts[:, None])[numbers]).astype(np.float32)


def neighbour_residuals(vectors: Vectors, neighbours: int = 4) -> Vectors:
    """Without labels, a picture's nearest neighbours stand in for its class."""
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -1)
    nearest = np.argpartition(similarities, -neighbours, axis=1)[:, -neighbours:]
    return vectors - vectors[nearest].mean(axis=1)


def damping(residuals: Vectors, shrinkage: float) -> Vectors:
    """The inverse of the residuals' shrunk covariance, scaled to leave quiet directions alone.

    A direction with `shrinkage` times the mean variance is halved.
    """
    covariance = (residuals.T @ residuals).astype(np.float64)
    identity = np.eye(len(covariance))
    halved_at = shrinkage * np.trace(covariance) / len(covariance) + 1e-12
    return np.linalg.inv(identity + covariance / halved_at).astype(np.float32)
