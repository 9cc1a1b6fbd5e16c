"""Made-up backbone vectors of captioned pictures, on which training has something to learn."""

import numpy as np

from crosslens.models.arrays import unit
from crosslens.models.examples import Examples
from support import DIMENSION


def paired_vectors(count, classes=6, seed=0):
    """Three captions a picture. Most of what they share with it lies in other dimensions."""
    random, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    numbers = np.arange(count) % (classes or 12)
    meanings = fixed.normal(size=(12, 16))[numbers] + 0.5 * random.normal(size=(count, 16))
    shared = 0.3 * fixed.normal(size=(16, DIMENSION))

    def examples(rows, first_hash):
        vectors = meanings[rows] @ (shared + fixed.normal(size=(16, DIMENSION)))
        return Examples(
            names=np.arange(len(rows)).astype(str).astype(object),
            vectors=unit(vectors + random.normal(size=vectors.shape)),
            classes=numbers[rows].astype(str) if classes else np.full(len(rows), ""),
            pictures=rows.astype(str),
            hashes=np.arange(first_hash, first_hash + len(rows), dtype=np.uint64),
            thumbnails=np.full(len(rows), None),
        )

    rows = np.arange(count)
    return {"image": examples(rows, 0), "text": examples(rows.repeat(3), count)}
