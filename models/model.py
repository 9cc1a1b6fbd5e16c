"""A model is a backbone plus heads. Heads move its vectors into the space that is searched."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crosslens.corpus.pictures import make_thumbnail
from crosslens.models.arrays import Modality, Vectors, unit
from crosslens.models.backbone import Backbone
from crosslens.models.bundles import CROSS_MODAL, Blend, Bundle
from crosslens.models.files import atomically
from crosslens.models.fusion import RERANK_DEPTH, match_logits
from crosslens.models.generic import generic_vectors
from crosslens.models.identity import ModelId
from crosslens.models.picture_encoder import PictureEncoder
from crosslens.models.sketch_head import load_sketch_head

Thumbnails = Sequence[bytes | None]


class Model:
    """With a bundle, a searched vector is the backbone's followed by the latent one.

    Where the bundle has anchors, an item's two corrections come last. One index then serves every
    kind of query, and each query weights the parts for itself.
    """

    def __init__(self, identity: ModelId, backbone: Backbone, bundle: Bundle | None = None) -> None:
        self.id, self.backbone, self.bundle = identity, backbone, bundle
        self.dimension = backbone.dimension + (bundle.latent_dimension if bundle else 0)
        self.dimension += 2 if bundle and bundle.heads.has_anchors else 0
        shape = bundle and bundle.manifest.encoder
        self._encoder = PictureEncoder(shape, bundle.heads.tensors) if bundle and shape else None
        self._loading: dict[str, Future[Vectors]] = {}
        self.generic = generic_vectors(backbone)
        self.sketch_head = load_sketch_head(backbone.id, self.generic)

    @property
    def reads_thumbnails(self) -> bool:
        """Whether `gallery` and `query` need pictures' thumbnails as well as their vectors."""
        return self._encoder is not None

    def gallery(self, kind: Modality, vectors: Vectors, thumbnails: Thumbnails = ()) -> Vectors:
        """What the index holds for these backbone vectors."""
        if not self.bundle:
            return vectors
        parts = [vectors, self._latent(kind, vectors, thumbnails)]
        if self.bundle.heads.has_anchors:
            blend = self._blend(dict(CROSS_MODAL)[kind], kind) or Blend()
            parts.append(self.bundle.heads.corrections(kind, vectors, blend))
        return np.hstack(parts)

    def query(
        self,
        modality: Modality | None,
        target: Modality,
        vectors: Vectors,
        thumbnails: Thumbnails = (),
    ) -> Vectors:
        """What to search a `target` gallery with. A modality of None is a bare backbone vector."""
        if modality == "sketch":
            vectors = self.sketch_head(vectors)
        if not self.bundle:
            return vectors
        if not (modality and (blend := self._blend(modality, target))):
            return np.pad(vectors, ((0, 0), (0, self.dimension - self.backbone.dimension)))
        aligned = self.bundle.heads.aligned(modality, vectors)
        latent = self._latent(modality, vectors, thumbnails)
        extra = blend.extra(latent, self._gates(modality, vectors, blend))
        return unit(np.hstack([blend.backbone * aligned, extra])[:, : self.dimension])

    def rerank_depth(self, modality: Modality | None, target: Modality) -> int:
        """How many of the best results `rerank` should be given; 0 where it is off."""
        blend = self._blend(modality, target)
        return RERANK_DEPTH if blend and blend.rerank else 0

    def rerank(
        self,
        modality: Modality,
        target: Modality,
        query: Vectors,
        candidates: Vectors,
        scores: Vectors,
    ) -> Vectors:
        """New scores for the best results, from backbone vectors. None falls below its old one."""
        blend = self._blend(modality, target)
        assert self.bundle and blend
        texts, pictures = (query, candidates) if modality == "text" else (candidates, query)
        logits = match_logits(self.bundle.heads.fusion, texts, pictures)
        gate = self._gates(modality, query[None], blend)
        extra = blend.extra(self._latent(modality, query[None], ()), gate)
        # `query` scaled its vector to length 1, and with it the scores.
        weight = blend.rerank * gate / np.hypot(blend.backbone, np.linalg.norm(extra))
        return scores + weight * (logits - logits.min(initial=np.inf))

    def _blend(self, modality: Modality | None, target: Modality) -> Blend | None:
        return self.bundle.manifest.blends.get(f"{modality}>{target}") if self.bundle else None

    def _gates(self, modality: Modality, vectors: Vectors, blend: Blend) -> Vectors:
        if self.bundle and blend.gate:
            return self.bundle.heads.anchors[modality].gate(vectors, blend.gate)
        return np.ones(len(vectors), np.float32)

    def _latent(self, modality: Modality, vectors: Vectors, thumbnails: Thumbnails) -> Vectors:
        assert self.bundle
        if not self._encoder:
            return self.bundle.heads.latent(modality, vectors)
        return self._encoder(thumbnails if modality == "image" else [None] * len(vectors))

    def keep_copy(self, collection: Path) -> None:
        """Copy the bundle into a collection, which then outlives the bundle's folder."""
        if self.bundle and self.id.bundle and not self.id.bundle.copy_in(collection).exists():
            with atomically(self.id.bundle.copy_in(collection)) as scratch:
                self.bundle.write(scratch)

    def start_loading(self) -> None:
        """Load and run the towers in the background. OpenVINO does so without the GIL."""
        backbone = self.backbone
        blank = backbone.resize(Image.new("RGB", (8, 8)))
        self.start_loading_text()
        self._start("texts", backbone.text_tower.encode, [np.zeros(backbone.text_length, np.int64)])
        self._start("picture", backbone.image_tower.encode_query, blank)

    def start_loading_text(self) -> None:
        """Only the tower for one text query, which takes as long to load as its tokenizer."""
        tokens = np.zeros(self.backbone.text_length, np.int64)
        self._start("text", self.backbone.text_tower.encode_query, tokens)

    def warm_up(self) -> None:
        """Return once no kind of query would wait for anything to load."""
        self.start_loading()
        from crosslens.corpus import sketches  # noqa: F401 (SciPy takes a while)

        if self._encoder:
            self._encoder([make_thumbnail(Image.new("RGB", (8, 8)))])
        self.backbone.load_tokenizer()  # Last, since it holds the GIL for a second.
        for job in self._loading.values():
            job.result()
        # Parsing a large vocabulary leaves 200 MB free, which glibc keeps unless asked.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def _start(self, name: str, encode: Callable[[Any], Vectors], blank: object) -> None:
        """Each on its own thread: a job in a queue could not start while the tokenizer loads."""
        if name not in self._loading:
            pool = ThreadPoolExecutor(1)
            self._loading[name] = pool.submit(encode, blank)
            pool.shutdown(wait=False)
