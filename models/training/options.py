"""Training settings. Apart from the methods, so that reading them does not import torch."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from crosslens.corpus.pictures import THUMBNAIL_SIDE
from crosslens.models.arrays import Modality
from crosslens.models.picture_encoder import ARCHITECTURE, SMALLEST_SIDE


class LcaleOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    modalities: tuple[Modality, ...] = Field((), description="By default, all that the data has.")
    epochs: int = Field(30, ge=1)
    blend: float | None = Field(None, ge=0, description="Given, it replaces validation.")
    latent_only: bool = False
    without: tuple[Literal["vae", "cross", "wasserstein", "mmd", "cycle"], ...] = ()
    latent: int = Field(64, ge=2, le=1024)
    hidden: int = Field(256, ge=2, le=8192)
    batch_size: int = Field(64, ge=2)
    learning_rate: float = Field(1e-3, gt=0)
    folds: int = Field(3, ge=1, le=10)
    seed: int = Field(0, ge=0, lt=2**32)


_TOWERS = {"epochs": 4, "batch_size": 32, "folds": 1, "queue": 4096, "momentum": 0.995}
_SRCL_DEFAULTS: dict[str, dict[str, Any]] = {
    "adapters": {"learning_rate": 1e-3},
    "lora": _TOWERS | {"learning_rate": 2e-4},
    "last": _TOWERS | {"learning_rate": 3e-5},
    "all": _TOWERS | {"learning_rate": 1e-5},
}


class SrclOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The defaults here are the adapters'. `_SRCL_DEFAULTS` has those that depend on `tune`."""

    tune: Literal["adapters", "lora", "last", "all"] = "adapters"
    loss: Literal["srcl", "infonce", "masking"] = "srcl"
    mask_rate: float = Field(0.02, ge=0, lt=1)
    plain: bool = Field(False, description="No validation, gate or blend.")
    rerank: bool = False
    epochs: int = Field(20, ge=1, description="Of each stage.")
    batch_size: int = Field(128, ge=2, description="In pictures.")
    accumulate: int = Field(1, ge=1)
    learning_rate: float = Field(gt=0)
    temperature: float | None = Field(None, ge=1e-3, description="The towers have their own.")
    softening: float = Field(4, ge=1, description="The weights' temperature over the loss's.")
    queue: int = Field(512, ge=0)
    momentum: float = Field(0.9, ge=0, le=1)
    blocks: int = Field(2, ge=1, description="How many `last` means, in each tower.")
    rank: int = Field(8, ge=1, le=1024, description="LoRA's.")
    mixed_precision: bool | None = Field(None, description="By default, on a GPU that has bf16.")
    folds: int = Field(3, ge=1, le=3)
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="before")
    @classmethod
    def _defaults_by_depth(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _SRCL_DEFAULTS.get(str(given.get("tune")), _SRCL_DEFAULTS["adapters"]) | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.plain and self.rerank:
            raise ValueError("The re-ranker needs validation, which plain training leaves out.")
        needs = {
            "mask_rate": (self.loss == "masking", "the masking loss"),
            "blocks": (self.tune == "last", "tuning the last blocks"),
            "rank": (self.tune == "lora", "LoRA"),
            "mixed_precision": (self.tune != "adapters", "tuning the towers"),
        }
        for name, (applies, what) in needs.items():
            if not applies and getattr(self, name) != SrclOptions.model_fields[name].default:
                raise ValueError(f"The option {name} applies only to {what}.")
        return self


Augmentation = Literal["crop", "colour", "blur"]

# How each differs from the fields' defaults, which are MoCo v2's.
_MOCO_PRESETS: dict[str, dict[str, Any]] = {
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
        return _MOCO_PRESETS.get(str(given.get("preset")), {}) | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.negatives == "batch" and self.batch_size < 2:
            raise ValueError("a batch of one holds no negatives; use the queue or the bank")
        if not self.encoder and (idle := self.model_fields_set & {"pretrained", "side"}):
            raise ValueError(f"--{min(idle)} needs --encoder")
        if self.encoder and "views" in self.model_fields_set:
            raise ValueError("--views is for a head, and an --encoder gets new views at every step")
        return self
