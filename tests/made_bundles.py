"""Bundles with no training behind them."""

import numpy as np

from crosslens.models.bundles import TRAINED_PICTURES, Blend, Bundle, Heads, Manifest
from crosslens.models.examples import short_hash
from support import DIMENSION

ROUTES = ("text>image", "image>text")


def write_bundle(folder, model, blend, trained=(), classes=(), seed=0, routes=ROUTES):
    """Random heads, which harm search as far as `blend` lets them."""
    random = np.random.default_rng(seed)
    shapes = {"hidden": (8, DIMENSION), "hidden_bias": 8, "output": (4, 8), "output_bias": 4}
    tensors = {
        f"{modality}.{name}": random.normal(size=shape).astype(np.float32)
        for modality in ("image", "text")
        for name, shape in shapes.items()
    }
    tensors[TRAINED_PICTURES] = np.array(list(map(short_hash, trained)), np.uint64)
    blends = dict.fromkeys(routes, Blend(latent=blend))
    manifest = Manifest(method="lcale", backbone=model.backbone.id, blends=blends, classes=classes)
    Bundle(manifest, Heads(tensors)).write(folder)
    return folder
