"""Training settings. Apart from the methods, so that reading them does not import torch."""

from typing import Literal

from pydantic import BaseModel, Field

from crosslens.models.arrays import Modality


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
