"""The fusion network of image-text matching (ITM), after ALBEF, on which SRCL builds.

There, words attend to a picture's patches. A collection stores one vector a picture, so here
each vector is projected into a few tokens, and the text's attend to the picture's.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from crosslens.models.arrays import Vectors

TOKENS, TOKEN_WIDTH = 8, 16
FUSED_WIDTH = TOKENS * TOKEN_WIDTH
RERANK_DEPTH = 16


def _softmax(logits: Vectors, axis: int) -> Vectors:
    raised = np.exp(logits - logits.max(axis, keepdims=True))
    return raised / raised.sum(axis, keepdims=True)


def match_logits(
    weights: Mapping[str, Any],
    texts: Any,
    pictures: Any,
    softmax: Callable[[Any, int], Any] = _softmax,
) -> Any:
    """A logit a pair; either side may be one row. Arrays serve, and torch's tensors train."""

    def tokens(name: str, vectors: Any) -> Any:
        projected = vectors @ weights[name] + weights[f"{name}_bias"]
        return projected.reshape(-1, TOKENS, TOKEN_WIDTH)

    words, regions = tokens("text", texts), tokens("image", pictures)
    attention = softmax(words @ regions.swapaxes(1, 2) / TOKEN_WIDTH**0.5, -1)
    fused = (words * (regions + attention @ regions)).reshape(-1, FUSED_WIDTH)
    return (fused @ weights["hidden"] + weights["hidden_bias"]).clip(0) @ weights["output"]


def fusion_shapes(width: int) -> dict[str, tuple[int, ...]]:
    inputs = {"text": width, "image": width, "hidden": FUSED_WIDTH}
    shapes: dict[str, tuple[int, ...]] = {"output": (FUSED_WIDTH,)}
    for name, size in inputs.items():
        shapes |= {name: (size, FUSED_WIDTH), f"{name}_bias": (FUSED_WIDTH,)}
    return shapes
