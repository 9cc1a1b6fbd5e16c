"""Whether a search's best results match it well, on scales that each backbone sets for itself.

Between words and pictures, the scale is how pictures score against generic searches. Otherwise it
is the cosine, once what all inputs of a kind have in common is taken away.
"""

import numpy as np

from crosslens.models.arrays import Modality, Vectors, unit
from crosslens.models.model import Model

RESULTS_JUDGED = 10

# Among more items, the best wrong one scores higher. So each kind of query has a threshold for a
# small corpus and one for a large, by size: `python -m benchmarks.weak_matches DATA fit`.
_THRESHOLDS: dict[tuple[Modality, Modality], dict[int, float]] = {
    ("text", "image"): {16: 2.66, 738: 3.19},
    ("image", "text"): {16: 3.33, 41: 3.33},
    ("image", "image"): {16: 0.56, 615: 0.66},
    ("text", "text"): {16: 0.56, 41: 0.56},
    ("sketch", "image"): {16: 0.22, 738: 0.34},
    ("sketch", "text"): {16: 0.29, 41: 0.33},
}


def weak_below(modality: Modality, target: Modality, corpus_size: int) -> float:
    sizes, thresholds = zip(*_THRESHOLDS[modality, target].items(), strict=True)
    return float(np.interp(np.log(max(corpus_size, 1)), np.log(sizes), thresholds))


def is_weak_match(
    model: Model,
    modality: Modality | None,
    target: Modality,
    query: Vectors,
    best: Vectors,
    corpus_size: int,
) -> bool:
    """All are backbone vectors. A bare one counts as a text or a picture, whichever is nearer."""
    if not modality:
        means = model.generic.means
        modality = "text" if query @ unit(means["text"]) > query @ unit(means["image"]) else "image"
    threshold = weak_below(modality, target, corpus_size)
    return not len(best) or match_strength(model, modality, target, query, best) < threshold


def match_strength(
    model: Model, modality: Modality, target: Modality, query: Vectors, best: Vectors
) -> float:
    if {modality, target} == {"text", "image"}:
        # On each result's own scale, "dog" would be weak for being near other generic searches.
        generic = model.generic
        unrelated = generic.scores if target == "image" else np.vecdot(generic.texts, query)
        return float((np.vecdot(best, query).max() - unrelated.mean()) / unrelated.std())
    means = model.generic.means
    own = model.sketch_head(query) if modality == "sketch" else unit(query - means[modality])
    return float(np.vecdot(unit(best - means[target]), own).max())
