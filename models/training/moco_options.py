"""The settings of `train moco`, and its presets. Reading them does not import torch."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from crosslens.corpus.pictures import THUMBNAIL_SIDE
from crosslens.models.picture_encoder import ARCHITECTURE, SMALLEST_SIDE

Augmentation = Literal["crop", "colour", "blur"]

# How each differs from the fields' defaults, which are MoCo v2's.
PRESETS: dict[str, dict[str, Any]] = {
    "moco-v2": {},
    "moco": {"projection": "linear", "augment": ("crop", "colour"), "temperature": 0.07},
    "simclr": {"negatives": "batch", "temperature": 0.1},
}


class MocoOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    preset: Literal["moco-v2", "moco", "simclr"] = "moco-v2"
    negatives: Literal["batch", "bank", "queue"] = "queue"
    projection: Literal["linear", "mlp"] = "mlp"
    augment: tuple[Augmentation, ...] = Field(("crop", "colour", "blur"), min_length=1)
    temperature: float = Field(0.2, gt=0)
    queue: int = Field(65_536, ge=2, description="Or the bank's sample. At most the items.")
    momentum: float = Field(0.99, ge=0, lt=1)
    encoder: str | None = Field(None, pattern=ARCHITECTURE, description="None trains a head.")
    pretrained: bool = False
    side: int = Field(96, ge=SMALLEST_SIDE, le=THUMBNAIL_SIDE)
    views: int = Field(3, ge=2, le=64, description="Of each item, for a head.")
    blend: float = Field(0.02, ge=0)
    latent_only: bool = False
    epochs: int = Field(100, ge=0)
    batch_size: int = Field(64, ge=1)
    learning_rate: float = Field(
        default_factory=lambda given: 2e-3 * (min(given["batch_size"], 64) / 64) ** 0.5, gt=0
    )
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return PRESETS.get(str(given.get("preset")), {}) | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.negatives == "batch" and self.batch_size < 2:
            raise ValueError("a batch of one holds no negatives; use the queue or the bank")
        if not self.encoder and (idle := self.model_fields_set & {"pretrained", "side"}):
            raise ValueError(f"--{min(idle)} needs --encoder")
        if self.encoder and "views" in self.model_fields_set:
            raise ValueError("--views is for a head, and an --encoder gets new views at every step")
        return self
