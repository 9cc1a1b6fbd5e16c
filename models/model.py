"""A model is a backbone plus heads. Heads move its vectors into the space that is searched."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from crosslens.models.arrays import Modality, Vectors
from crosslens.models.backbone import Backbone
from crosslens.models.generic import generic_vectors
from crosslens.models.sketch_head import load_sketch_head
from crosslens.models.weights import BackboneId


class ModelId(BaseModel, frozen=True):
    backbone: BackboneId

    def same_as(self, other: "ModelId") -> bool:
        return self.backbone.fingerprint == other.backbone.fingerprint

    def __str__(self) -> str:
        return str(self.backbone)


class Model:
    has_gallery_head = False

    def __init__(self, identity: ModelId, backbone: Backbone) -> None:
        self.id, self.backbone = identity, backbone
        self.dimension = backbone.dimension
        self.generic = generic_vectors(backbone)
        self.align_sketches = load_sketch_head(backbone, self.generic)

    def gallery(self, kind: Modality, vectors: Vectors) -> Vectors:
        """What the index holds for these backbone vectors."""
        return vectors

    def query(self, modality: Modality | None, target: Modality, vectors: Vectors) -> Vectors:
        """What to search a `target` gallery with. A modality of None is a bare backbone vector."""
        return self.align_sketches(vectors) if modality == "sketch" else vectors

    def is_weak_match(self, text: Vectors, best: Vectors) -> bool:
        """Whether even the best picture suits unrelated searches about as well as this one."""
        if not len(best):
            return True
        unrelated = self.generic.texts @ best[0]
        return bool(text @ best[0] < np.quantile(unrelated, 0.98))

    def keep_copy(self, collection: Path) -> None:
        """Store with a collection whatever it needs beyond the backbone."""

    def warm_up(self) -> None:
        """Load every part and run it once. OpenVINO loads beside the tokenizer, without the GIL."""
        backbone = self.backbone
        tokens = np.zeros(backbone.text_length, np.int64)
        blank = backbone.resize(Image.new("RGB", (8, 8)))

        def warm_text() -> None:
            backbone.text_tower.encode_query(tokens)
            backbone.text_tower.encode([tokens])

        with ThreadPoolExecutor(2) as pool:
            text = pool.submit(warm_text)
            picture = pool.submit(backbone.image_tower.encode_query, blank)
            backbone.load_tokenizer()
            from crosslens.corpus import sketches  # noqa: F401 (SciPy takes a while)

            text.result()
            picture.result()
