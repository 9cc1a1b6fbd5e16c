"""Choose, on held-out pictures and classes, how far to trust what SRCL trained.

A choice is allowed if no figure falls by more than `ALLOWED_LOSS`; of those, the one whose
figures gain most on average is taken. The figures are reciprocal rank, and mAP where there are
classes, for trained and for new classes, against their own gallery and against the mixed one.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.models.arrays import Modality, Vectors
from crosslens.models.bundles import CROSS_MODAL, Blend, Heads
from crosslens.models.fusion import RERANK_DEPTH, match_logits
from crosslens.models.metrics import (
    Hits,
    Values,
    average_precision,
    bootstrap_interval,
    ranked_hits,
)
from crosslens.models.training.pairs import Fold, owners_of

ALLOWED_LOSS = 0.005
GATES = ((10, 50), (2, 50), (1, 25), (1, 10))
LATENT_SHARES = (0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.7)
FAMILIARITY_SHARES = (0, 0.075, 0.15)
"""Of the latent share."""
HUBNESS_SHARES = (0, 0.25, 0.5)
RERANK_SHARES = (0.0025, 0.005, 0.01, 0.02)

# mAP sorts every ranking and needs few queries; reciprocal rank is cheap and noisy.
_MOST_CAPTIONS = {True: 600, False: 3000}

Figures = dict[str, Values]
"""A value a query, under names such as "new classes, mixed gallery, mAP"."""


class Trial:
    """One fold's held-out queries of one modality, against its held-out items of the other."""

    def __init__(self, fold: Fold, heads: Heads, modality: Modality, by_class: bool) -> None:
        texts, images = fold.held_out["text"], fold.held_out["image"]
        owners = owners_of(fold.held_out)
        wordings = np.unique(texts.hashes, return_inverse=True)[1]
        describes = np.zeros((len(texts), len(images)), bool)
        describes[wordings, owners] = True
        chosen = np.random.default_rng(0).permutation(len(texts))[: _MOST_CAPTIONS[by_class]]
        # Trained classes come first on both sides, so that each figure reads a slice of the scores.
        chosen = chosen[fold.is_new[owners[chosen]].argsort(kind="stable")]
        pictures = fold.is_new.argsort(kind="stable")
        sides = [
            (texts.where(chosen), _slices(fold.is_new[owners[chosen]])),
            (images.where(pictures), _slices(fold.is_new)),
        ]
        self._pairs = describes[np.ix_(wordings[chosen], pictures)]
        if modality == "image":
            sides, self._pairs = sides[::-1], self._pairs.T.copy()
        (self._queries, self._query_rows), (self._items, self._item_rows) = sides
        self._classes = self._queries.classes[:, None] == self._items.classes if by_class else None
        self._heads, self._modality = heads, modality
        self._cosines = self._queries.vectors @ self._items.vectors.T
        if heads.has_anchors:
            target, items = dict(CROSS_MODAL)[modality], self._items.vectors
            both = Blend(familiarity=1, hubness=1, gate=GATES[0])
            parts = [heads.latent(target, items), heads.corrections(target, items, both)]
            self._extra = np.hstack(parts)
            self._latent = heads.latent(modality, self._queries.vectors)
            anchors = heads.anchors[modality]
            self._gates = {gate: anchors.gate(self._queries.vectors, gate) for gate in GATES}

    def scores(self, blend: Blend) -> Vectors:
        if not blend.gate:
            return self._cosines
        gates = self._gates[blend.gate]
        scores = self._cosines + blend.extra(self._latent, gates) @ self._extra.T
        if blend.rerank:
            for row, best in enumerate(np.argsort(-scores)[:, :RERANK_DEPTH]):
                pair = self._queries.vectors[row], self._items.vectors[best]
                texts, pictures = pair if self._modality == "text" else pair[::-1]
                logits = match_logits(self._heads.fusion, texts, pictures)
                scores[row, best] += blend.rerank * gates[row] * (logits - logits.min())
        return scores

    def figures(self, blend: Blend) -> Figures:
        scores, figures = self.scores(blend), {}
        for (name, rows), gallery in product(self._query_rows.items(), ("own", "mixed")):
            part = rows, self._item_rows[name] if gallery == "own" else slice(None)
            title = f"{name} classes, {gallery} gallery"
            figures[f"{title}, MRR"] = _reciprocal_ranks(scores[part], self._pairs[part])
            if self._classes is not None:
                hits = ranked_hits(scores[part], self._classes[part])
                figures[f"{title}, mAP"] = average_precision(hits)[hits.any(axis=1)]
        return figures

    def paired_ranks(self, before: Blend, after: Blend) -> tuple[Values, NDArray[np.str_]]:
        """Each query's change in reciprocal rank, and its picture."""
        old, new = (_reciprocal_ranks(self.scores(each), self._pairs) for each in (before, after))
        return new - old, self._queries.pictures[self._pairs.any(axis=1)]


def _slices(is_new: NDArray[np.bool_]) -> dict[str, slice]:
    trained = np.count_nonzero(~is_new)
    return {"trained": slice(trained), "new": slice(trained, None)}


def _reciprocal_ranks(scores: Vectors, right: Hits) -> Values:
    """Of the first right item, for the queries that have one. It loses any tie."""
    best = scores.max(axis=1, where=right, initial=-np.inf, keepdims=True)
    return 1 / (1 + ((scores >= best) & ~right).sum(axis=1))[right.any(axis=1)]


def mean_figures(trials: Iterable[Trial], blend: Blend) -> dict[str, float]:
    pooled: dict[str, list[float]] = defaultdict(list)
    for trial in trials:
        for name, values in trial.figures(blend).items():
            pooled[name] += values.tolist()
    return {name: float(np.mean(values)) for name, values in pooled.items() if values}


def gain(before: dict[str, float], after: dict[str, float]) -> float:
    """Minus infinity for a choice that is not allowed."""
    changes = [after[name] - value for name, value in before.items()]
    return float(np.mean(changes)) if min(changes) >= -ALLOWED_LOSS else -np.inf


def choose_blend(trials: list[Trial], before: dict[str, float], heads: Heads) -> Blend:
    """`before` has the untrained backbone's figures. `heads` says which terms there are."""

    @cache
    def gain_of(blend: Blend) -> float:
        return gain(before, mean_figures(trials, blend))

    def varied(blend: Blend, **changes: Any) -> Blend:
        return blend.model_copy(update=changes)

    # A term at a time: hubness, then the latent score up to its peak, then hubness again.
    best = Blend()
    for gate, hubness in product(GATES, HUBNESS_SHARES[1:]):
        best = max(best, Blend(gate=gate, hubness=hubness), key=gain_of)
    corrected = best
    for gate, familiarity in product(GATES, FAMILIARITY_SHARES if heads.latent_dimension else ()):
        reached = -np.inf
        for share in LATENT_SHARES:
            blend = varied(corrected, gate=gate, latent=share, familiarity=familiarity * share)
            if gain_of(blend) < reached:
                break
            reached, best = gain_of(blend), max(best, blend, key=gain_of)
    if best.gate:
        best = max((varied(best, hubness=each) for each in HUBNESS_SHARES), key=gain_of)
    if not heads.fusion:
        return best
    gate = best.gate or GATES[1]
    reranked = max((varied(best, gate=gate, rerank=each) for each in RERANK_SHARES), key=gain_of)
    changes, pictures = zip(*(each.paired_ranks(best, reranked) for each in trials), strict=True)
    least, _ = bootstrap_interval(np.concatenate(changes), np.concatenate(pictures))
    return reranked if least > 0 and gain_of(reranked) > gain_of(best) else best
