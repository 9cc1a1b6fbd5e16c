"""A model is a backbone plus heads. Heads move its vectors into the space that is searched."""

import ctypes
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from crosslens.models.arrays import Modality, Vectors, unit
from crosslens.models.backbone import Backbone
from crosslens.models.bundles import Bundle
from crosslens.models.files import atomically
from crosslens.models.generic import generic_vectors
from crosslens.models.sketch_head import load_sketch_head
from crosslens.models.weights import BackboneId

# Picked on seen Sketchy classes, to rarely call a true match weak.
WEAK_DEVIATIONS = 3.3


class BundleId(BaseModel, frozen=True):
    name: str
    fingerprint: str

    def copy_in(self, collection: Path) -> Path:
        return collection / f"bundle-{self.fingerprint[:12]}"


class ModelId(BaseModel, frozen=True):
    backbone: BackboneId
    bundle: BundleId | None = None

    @property
    def fingerprints(self) -> tuple[str, str | None]:
        return self.backbone.fingerprint, self.bundle.fingerprint if self.bundle else None

    def __str__(self) -> str:
        if not self.bundle:
            return str(self.backbone)
        return f"{self.bundle.name} (heads {self.bundle.fingerprint[:12]}) on {self.backbone}"


class Model:
    """With a bundle, a searched vector is the backbone's followed by the latent one.

    One index then serves every kind of query, and each query weights the two halves for itself.
    """

    def __init__(self, identity: ModelId, backbone: Backbone, bundle: Bundle | None = None) -> None:
        self.id, self.backbone, self.bundle = identity, backbone, bundle
        self.dimension = backbone.dimension + (bundle.heads.latent_dimension if bundle else 0)
        self._loading: list[Future[Vectors]] = []
        self.generic = generic_vectors(backbone)
        self.sketch_head = load_sketch_head(backbone.id, self.generic)

    def gallery(self, kind: Modality, vectors: Vectors) -> Vectors:
        """What the index holds for these backbone vectors."""
        if not self.bundle:
            return vectors
        return np.hstack([vectors, self.bundle.heads.latent(kind, vectors)])

    def query(self, modality: Modality | None, target: Modality, vectors: Vectors) -> Vectors:
        """What to search a `target` gallery with. A modality of None is a bare backbone vector."""
        if modality == "sketch":
            vectors = self.sketch_head(vectors)
        blend = self.bundle and self.bundle.manifest.blends.get(f"{modality}>{target}")
        if not (self.bundle and blend and modality):
            return np.pad(vectors, ((0, 0), (0, self.dimension - self.backbone.dimension)))
        heads = self.bundle.heads
        aligned, latent = heads.aligned(modality, vectors), heads.latent(modality, vectors)
        return unit(np.hstack([blend.backbone * aligned, blend.latent * latent]))

    def is_weak_match(self, text: Vectors, best: Vectors) -> bool:
        """Whether the best picture suits this search little better than unrelated ones."""
        if not len(best):
            return True
        unrelated = np.vecdot(self.generic.texts, best[0])
        return bool(text @ best[0] < unrelated.mean() + WEAK_DEVIATIONS * unrelated.std())

    def keep_copy(self, collection: Path) -> None:
        """Copy the bundle into a collection, which then outlives the bundle's folder."""
        if self.bundle and self.id.bundle and not self.id.bundle.copy_in(collection).exists():
            with atomically(self.id.bundle.copy_in(collection)) as scratch:
                self.bundle.write(scratch)

    def start_loading(self) -> None:
        """Load and run the towers in the background. OpenVINO does so without the GIL."""
        if self._loading:
            return
        backbone, pool = self.backbone, ThreadPoolExecutor(2)
        tokens = np.zeros(backbone.text_length, np.int64)
        blank = backbone.resize(Image.new("RGB", (8, 8)))
        self._loading = [
            pool.submit(backbone.text_tower.encode, [tokens]),
            pool.submit(backbone.text_tower.encode_query, tokens),
            pool.submit(backbone.image_tower.encode_query, blank),
        ]
        pool.shutdown(wait=False)

    def warm_up(self) -> None:
        """Return once no kind of query would wait for anything to load."""
        self.start_loading()
        from crosslens.corpus import sketches  # noqa: F401 (SciPy takes a while)

        self.backbone.load_tokenizer()  # Last, since it holds the GIL for a second.
        for job in self._loading:
            job.result()
        # Parsing a large vocabulary leaves 200 MB free, which glibc keeps unless asked.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
