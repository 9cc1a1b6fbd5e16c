"""Vector types and arithmetic shared by every layer."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Modality = Literal["image", "text", "sketch"]


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale each row to length 1. A row of zeros stays zero."""
    rows = np.asarray(vectors, np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.float32(1e-20))


def times(vectors: Vectors, matrix: Vectors) -> Vectors:
    """`vectors @ matrix`. For a query's few rows, BLAS would wake threads that then spin."""
    if vectors.size > 16 * len(matrix):
        return vectors @ matrix
    return np.einsum("...i,ij->...j", vectors, matrix)
