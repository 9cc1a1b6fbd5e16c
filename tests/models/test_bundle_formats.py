"""A released bundle keeps the fingerprint that collections know it by, and its scores."""

from pathlib import Path

import numpy as np
import pytest

from crosslens.models.bundles import read_bundle
from crosslens.models.head_shapes import find_fault
from crosslens.models.model import Model
from paired_vectors import paired_vectors
from support import DIMENSION


@pytest.mark.parametrize(
    ("name", "fingerprint", "expected"),
    [
        ("bundle-1", "25964689dcbdaab1", [0.4083, 0.1186, 0.4755]),
        ("bundle-2", "7eb09170f46a0d3c", [0.3762, 0.1482, 0.3512]),
    ],
)
def test_fingerprints_and_scores_stay(tiny, name, fingerprint, expected):
    bundle = read_bundle(Path(__file__).parents[1] / "formats" / name)
    assert not find_fault(bundle, DIMENSION)
    model, data = Model(tiny.id, tiny.backbone, bundle), paired_vectors(3, seed=1)
    text, images = data["text"].vectors[0], data["image"].vectors
    scores = model.gallery("image", images) @ model.query("text", "image", text[None])[0]
    if model.rerank_depth("text", "image"):
        scores = model.rerank("text", "image", text, images, scores)
    assert bundle.fingerprint.startswith(fingerprint) and np.allclose(scores, expected, atol=1e-4)
