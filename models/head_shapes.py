"""Check that a bundle's tensors are those that its manifest needs, before any is used."""

import numpy as np

from crosslens.models.bundles import TRAINED_PICTURES, Bundle
from crosslens.models.fusion import fusion_shapes

Shape = tuple[int | str, ...]
"""A name stands for any size above 0, the same wherever the name occurs."""


def find_fault(bundle: Bundle, width: int) -> str | None:
    """`width` is the backbone's."""
    tensors, sizes = bundle.heads.tensors, dict[str, int]()
    for name, shape in _expected_shapes(bundle, width).items():
        if (tensor := tensors.get(name)) is None:
            return f"{name} is missing"
        wanted = tuple(
            sizes.setdefault(size, found) if isinstance(size, str) else size
            for size, found in zip(shape, tensor.shape, strict=False)
        )
        if tensor.ndim != len(shape) or tensor.shape != wanted or not tensor.size:
            return f"{name} has the wrong shape"
        if tensor.dtype not in (np.float16, np.float32) or not np.isfinite(tensor).all():
            return f"{name} does not hold finite floats"
    hashes = bundle.trained_pictures
    if hashes is None:
        return f"{TRAINED_PICTURES} is missing" if bundle.manifest.format_version > 1 else None
    return None if hashes.ndim == 1 else f"{TRAINED_PICTURES} has the wrong shape"


def _expected_shapes(bundle: Bundle, width: int) -> dict[str, Shape]:
    """Of every group of tensors that a blend uses, or of which any tensor is there."""
    heads, blends = bundle.heads, bundle.manifest.blends
    latent = {each for route, blend in blends.items() if blend.latent for each in route.split(">")}
    latent = set() if bundle.manifest.encoder else latent
    latent |= {each for each in ("image", "text", "sketch") if f"{each}.output" in heads.tensors}
    shapes: dict[str, Shape] = {}
    for each in sorted(latent and latent | {"image"}):
        shapes |= {
            f"{each}.hidden": (f"{each} hidden", width),
            f"{each}.hidden_bias": (f"{each} hidden",),
            f"{each}.output": ("latent", f"{each} hidden"),
            f"{each}.output_bias": ("latent",),
        }
    if {"sketch.centre", "sketch.matrix"} & set(heads.tensors):
        shapes |= {"sketch.centre": (width,), "sketch.matrix": (width, width)}
    if heads.has_anchors or any(blend.gate for blend in blends.values()):
        for each in ("image", "text"):
            shapes |= {
                f"anchors.{each}.vectors": (f"{each} anchors", width),
                f"anchors.{each}.closeness": (101,),
                f"anchors.{each}.least_hubness": (1,),
            }
    if any(blend.rerank for blend in blends.values()):
        shapes |= {f"fusion.{name}": shape for name, shape in fusion_shapes(width).items()}
    return shapes
