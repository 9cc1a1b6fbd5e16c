"""From a `--model` value, or a collection's record, to a model that is ready to use."""

from pathlib import Path

from crosslens.corpus.errors import ModelError
from crosslens.models.backbone import load_backbone
from crosslens.models.bundles import is_bundle, read_bundle
from crosslens.models.model import BundleId, Model, ModelId
from crosslens.models.settings import Settings
from crosslens.models.weights import find_weights


def find_model(name: str, settings: Settings) -> ModelId:
    if not is_bundle(folder := Path(name).expanduser()):
        return ModelId(backbone=find_weights(name, settings.cache).id)
    bundle = read_bundle(folder)
    identity = BundleId(name=str(folder.resolve()), fingerprint=bundle.fingerprint)
    return ModelId(backbone=bundle.manifest.backbone, bundle=identity)


def check_same_model(recorded: ModelId, given: ModelId) -> ModelId:
    """Vectors of different weights do not compare, even at the same width."""
    if recorded.fingerprints != given.fingerprints:
        raise ModelError(f"The collection was built with {recorded}, not {given}.")
    return given


def load_model(identity: ModelId, settings: Settings, collection: Path | None = None) -> Model:
    bundle = None
    if wanted := identity.bundle:
        bundle = read_bundle(wanted.copy_in(collection) if collection else Path(wanted.name))
        if bundle.fingerprint != wanted.fingerprint:
            raise ModelError(f"The bundle {wanted.name} has been altered.")
    return Model(identity, load_backbone(identity.backbone, settings), bundle)
