"""Classifiers on frozen vectors, which show how much the vectors know about classes."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from crosslens.models.arrays import Vectors

Labels = NDArray[np.str_]

_NEIGHBOURS, _VOTING_TEMPERATURE = 20, 0.07
_INVERSE_PENALTIES = (0.1, 1, 0.01, 10)
_HELD_OUT_SHARE = 0.25


def nearest_neighbours(vectors: Vectors, labels: Labels, asked: Vectors) -> Labels:
    """Each neighbour votes with the weight exp(cosine / temperature), as in Wu et al. 2018."""
    voters = KNeighborsClassifier(
        min(_NEIGHBOURS, len(vectors)),
        metric="cosine",
        weights=lambda distances: np.exp(-distances / _VOTING_TEMPERATURE),
    )
    return voters.fit(vectors, labels).predict(asked)


def linear_probe(vectors: Vectors, labels: Labels, asked: Vectors) -> Labels:
    """Logistic regression on standardised vectors, with the penalty that suits a part of them."""
    scaler = StandardScaler()
    vectors, asked, held = scaler.fit_transform(vectors), scaler.transform(asked), held_out(labels)

    def fitted(rows: NDArray[np.bool_] | slice, c: float) -> LogisticRegression:
        return LogisticRegression(C=c, max_iter=2000).fit(vectors[rows], labels[rows])

    def accuracy(c: float) -> float:
        return fitted(~held, c).score(vectors[held], labels[held]) if held.any() else 0

    return fitted(slice(None), max(_INVERSE_PENALTIES, key=accuracy)).predict(asked)


def held_out(labels: Labels, seed: int = 0) -> NDArray[np.bool_]:
    """A quarter of each class, rounded up, but never its only example."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    held = np.zeros(len(labels), bool)
    for rows in np.split(order, np.unique(labels[order], return_index=True)[1][1:]):
        held[rows[: min(math.ceil(_HELD_OUT_SHARE * len(rows)), len(rows) - 1)]] = True
    return held
