"""Which model it is, as collections and bundles record it."""

from pathlib import Path

from pydantic import BaseModel, Field


class BackboneId(BaseModel, frozen=True):
    """`name` and `revision` find the weights again; `fingerprint` alone says which they are."""

    name: str
    revision: str | None = None
    fingerprint: str
    tuned_from: str | None = Field(None, exclude_if=lambda base: base is None)
    """For fine-tuned towers, the original weights' fingerprint. Bundles carry such towers along."""

    def __str__(self) -> str:
        return f"{self.name} (weights {self.fingerprint[:12]})"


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
