"""A trained model on disk: JSON and safetensors, and never a pickle."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator
from safetensors import SafetensorError
from safetensors.numpy import load, save

from crosslens.corpus.errors import ModelError
from crosslens.models.anchors import Anchors
from crosslens.models.arrays import Modality, Vectors, times, unit
from crosslens.models.identity import BackboneId
from crosslens.models.picture_encoder import EncoderShape
from crosslens.models.sketch_head import SketchHead
from crosslens.models.weights import WEIGHT_FILES, copy_model_files

MANIFEST_FILE, HEADS_FILE, TOWERS_FOLDER = "bundle.json", "heads.safetensors", "backbone"
BUNDLE_VERSION = 2
TRAINED_PICTURES = "trained_pictures"

Percentile = Annotated[int, Field(ge=0, le=100)]


class Blend(BaseModel, frozen=True, allow_inf_nan=False):
    """The weights of a score's terms. All but the first are scaled by the query's gate."""

    backbone: float = Field(1, ge=0, description="Of the backbone's cosine.")
    latent: float = Field(0, ge=0, description="Of the latent cosine.")
    familiarity: float = Field(0, ge=0, description="Taken from items like the training data.")
    hubness: float = Field(0, ge=0, description="Taken from items that match many queries.")
    rerank: float = Field(0, ge=0, description="Of the fusion network's logit, at the top.")
    gate: tuple[Percentile, Percentile] | None = Field(None, description="See `Anchors.gate`.")

    @model_validator(mode="after")
    def _gated(self) -> Self:
        if (self.familiarity or self.hubness or self.rerank) and not self.gate:
            raise ValueError("These terms need a gate.")
        return self

    def extra(self, latent: Vectors, gates: Vectors) -> Vectors:
        """A query's dimensions after the backbone's, where items have `Heads.corrections`."""
        corrections = np.full((len(latent), 2), (-self.familiarity, -self.hubness), np.float32)
        return gates[:, None] * np.hstack([self.latent * latent, corrections])


Route = Annotated[str, Field(pattern=r"^(image|text|sketch)>(image|text)$")]
CROSS_MODAL: tuple[tuple[Modality, Modality], ...] = (("text", "image"), ("image", "text"))


class Manifest(BaseModel):
    format_version: int = BUNDLE_VERSION
    method: Literal["lcale", "srcl", "moco"]
    backbone: BackboneId
    blends: dict[Route, Blend] = Field(description="By route, such as 'sketch>image'.")
    classes: list[str] = Field(description="Those that it was trained on.")
    encoder: EncoderShape | None = Field(None, description="Makes pictures' latent vectors.")
    training: dict[str, Any] = {}
    heads_sha256: str = ""

    @model_validator(mode="after")
    def _gated_across_modalities(self) -> Self:
        gated = {tuple(route.split(">")) for route, blend in self.blends.items() if blend.gate}
        if not gated <= set(CROSS_MODAL):
            raise ValueError("Only routes between text and image have gates.")
        return self


@dataclass(frozen=True)
class Heads:
    """Any of: latent encoders by modality, a second sketch head, anchors, a fusion network."""

    tensors: dict[str, NDArray[Any]]

    @property
    def latent_dimension(self) -> int:
        return len(self.tensors.get("image.output_bias", ()))

    @cached_property
    def has_anchors(self) -> bool:
        return bool(self._group("anchors."))

    @cached_property
    def anchors(self) -> dict[Modality, Anchors]:
        return {each: Anchors(**self._group(f"anchors.{each}.")) for each, _ in CROSS_MODAL}

    @cached_property
    def fusion(self) -> dict[str, Vectors]:
        return self._group("fusion.")

    def _group(self, prefix: str) -> dict[str, NDArray[Any]]:
        named = self.tensors.items()
        return {name.removeprefix(prefix): each for name, each in named if name.startswith(prefix)}

    def corrections(self, kind: Modality, vectors: Vectors, blend: Blend) -> Vectors:
        """Each item's familiarity and hubness. They are costly, so 0 where `blend` has no use."""
        columns = np.zeros((len(vectors), 2), np.float32)
        if blend.familiarity:
            columns[:, 0] = self.anchors[kind].gate(vectors)
        if blend.hubness:
            columns[:, 1] = self.anchors[dict(CROSS_MODAL)[kind]].hubness(vectors)
        return columns

    def latent(self, modality: Modality, vectors: Vectors) -> Vectors:
        """The direction of the encoder's mean; zeros for a modality that was not trained."""
        if f"{modality}.output" not in self.tensors:
            return np.zeros((len(vectors), self.latent_dimension), np.float32)
        layer = {
            name: self.tensors[f"{modality}.{name}"]
            for name in ("hidden", "hidden_bias", "output", "output_bias")
        }
        hidden = np.maximum(times(vectors, layer["hidden"].T) + layer["hidden_bias"], 0)
        return unit(times(hidden, layer["output"].T) + layer["output_bias"])

    def aligned(self, modality: Modality, vectors: Vectors) -> Vectors:
        """The backbone's share of a query. Sketches come in after the default head."""
        if modality != "sketch" or "sketch.matrix" not in self.tensors:
            return vectors
        return SketchHead(self.tensors["sketch.centre"], self.tensors["sketch.matrix"])(vectors)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    heads: Heads

    @property
    def latent_dimension(self) -> int:
        encoder = self.manifest.encoder
        return encoder.dimension if encoder else self.heads.latent_dimension

    @property
    def trained_pictures(self) -> NDArray[Any] | None:
        """Their `Examples.hashes`. None for a bundle of format 1, which did not record them."""
        return self.heads.tensors.get(TRAINED_PICTURES)

    @property
    def fingerprint(self) -> str:
        """Covers all that decides a score."""
        manifest = self.manifest
        # What format 1 lacked is left out where it is unused, so its fingerprints still hold.
        deciding = manifest.model_dump(include={"blends", "encoder"}, exclude_defaults=True)
        deciding["heads_sha256"] = manifest.heads_sha256
        for route, blend in manifest.blends.items():
            deciding["blends"][route] |= blend.model_dump(include={"backbone", "latent"})
        if manifest.backbone.tuned_from:
            deciding["towers"] = manifest.backbone.fingerprint
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        heads = save(
            {name: np.ascontiguousarray(each) for name, each in self.heads.tensors.items()}
        )
        checksum = {"heads_sha256": hashlib.sha256(heads).hexdigest()}
        (folder / HEADS_FILE).write_bytes(heads)
        manifest = self.manifest.model_copy(update=checksum)
        if manifest.backbone.tuned_from:
            source, towers = Path(manifest.backbone.name), folder / TOWERS_FOLDER
            copy_model_files(source, towers, WEIGHT_FILES[0])
            manifest.backbone = manifest.backbone.model_copy(update={"name": TOWERS_FOLDER})
        (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file()


def read_bundle(folder: Path) -> Bundle:
    try:
        document = json.loads((folder / MANIFEST_FILE).read_bytes())
        if (found := document["format_version"]) not in range(1, BUNDLE_VERSION + 1):
            raise ModelError(
                f"The bundle {folder} has format version {found}, "
                f"and this crosslens reads up to {BUNDLE_VERSION}."
            )
        manifest = Manifest.model_validate(document)
        heads = (folder / HEADS_FILE).read_bytes()
    except (OSError, ValueError, KeyError, TypeError):
        raise ModelError(f"{folder} is not a whole crosslens bundle.") from None
    if hashlib.sha256(heads).hexdigest() != manifest.heads_sha256:
        raise ModelError(f"{folder / HEADS_FILE} is damaged, or belongs to another bundle.")
    if manifest.backbone.tuned_from:
        towers = (folder / TOWERS_FOLDER).resolve()
        if not (towers / WEIGHT_FILES[0]).is_file():
            raise ModelError(f"The bundle {folder} has lost {TOWERS_FOLDER}/{WEIGHT_FILES[0]}.")
        manifest.backbone = manifest.backbone.model_copy(update={"name": str(towers)})
    try:
        return Bundle(manifest, Heads(load(heads)))
    except (SafetensorError, KeyError):  # The latter for a type that NumPy lacks.
        raise ModelError(f"{folder / HEADS_FILE} does not hold a bundle's tensors.") from None
