"""A trained model on disk: `bundle.json` and `heads.safetensors`, and never a pickle."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from safetensors.numpy import load, save

from crosslens.corpus.errors import ModelError
from crosslens.models.arrays import Modality, Vectors, times, unit
from crosslens.models.picture_encoder import EncoderShape
from crosslens.models.sketch_head import SketchHead
from crosslens.models.weights import BackboneId

MANIFEST_FILE, HEADS_FILE = "bundle.json", "heads.safetensors"
BUNDLE_VERSION = 2
TRAINED_PICTURES = "trained_pictures"


class Blend(BaseModel, frozen=True):
    """A score is `backbone` times the backbone's cosine plus `latent` times the latent one."""

    backbone: float = Field(1, ge=0)
    latent: float = Field(0, ge=0)


class Manifest(BaseModel):
    format_version: int = BUNDLE_VERSION
    method: Literal["lcale", "srcl", "moco"]
    backbone: BackboneId
    blends: dict[str, Blend] = Field(description="By route, such as 'sketch>image'.")
    classes: list[str] = Field(description="Those that it was trained on.")
    encoder: EncoderShape | None = Field(None, description="Makes pictures' latent vectors.")
    training: dict[str, Any] = {}
    heads_sha256: str = ""


@dataclass(frozen=True)
class Heads:
    """Latent encoders by modality, and a second sketch head fitted on the training data."""

    tensors: dict[str, NDArray[Any]]

    @property
    def latent_dimension(self) -> int:
        return len(self.tensors["image.output_bias"])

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
        deciding = self.manifest.model_dump(include={"blends", "heads_sha256"})
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        heads = save(
            {name: np.ascontiguousarray(each) for name, each in self.heads.tensors.items()}
        )
        checksum = {"heads_sha256": hashlib.sha256(heads).hexdigest()}
        (folder / HEADS_FILE).write_bytes(heads)
        manifest = self.manifest.model_copy(update=checksum)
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
    return Bundle(manifest, Heads(load(heads)))
