"""From a `--model` value, or a collection's record, to a model that is ready to use."""

from pathlib import Path

from crosslens.corpus.errors import ModelError
from crosslens.models.backbone import load_backbone
from crosslens.models.bundles import HEADS_FILE, is_bundle, read_bundle
from crosslens.models.head_shapes import find_fault
from crosslens.models.identity import BundleId, ModelId
from crosslens.models.model import Model
from crosslens.models.settings import Settings
from crosslens.models.weights import find_weights


def find_model(name: str, settings: Settings) -> ModelId:
    if not is_bundle(folder := Path(name).expanduser()):
        return ModelId(backbone=find_weights(name, settings.cache).id)
    bundle = read_bundle(folder)
    towers = bundle.manifest.backbone
    found = find_weights(towers.name, settings.cache).id if towers.tuned_from else towers
    if found.fingerprint != towers.fingerprint:
        raise ModelError(f"{towers.name} is damaged, or belongs to another bundle.")
    identity = BundleId(name=str(folder.resolve()), fingerprint=bundle.fingerprint)
    return ModelId(backbone=bundle.manifest.backbone, bundle=identity)


def check_same_model(recorded: ModelId, given: ModelId) -> ModelId:
    """Vectors of different weights do not compare, even at the same width."""
    if recorded.fingerprints != given.fingerprints:
        raise ModelError(
            f"The collection was built with {recorded}, not {given}. "
            "`crosslens refresh` changes its model."
        )
    return given


def load_model(identity: ModelId, settings: Settings, collection: Path | None = None) -> Model:
    if not (wanted := identity.bundle):
        return Model(identity, load_backbone(identity.backbone, settings))
    folder = wanted.copy_in(collection) if collection else Path(wanted.name)
    bundle = read_bundle(folder)
    if bundle.fingerprint != wanted.fingerprint:
        raise ModelError(f"The bundle {wanted.name} has been altered.")
    carried = bundle.manifest.backbone
    backbone = load_backbone(carried if carried.tuned_from else identity.backbone, settings)
    if fault := find_fault(bundle, backbone.dimension):
        raise ModelError(f"{folder / HEADS_FILE} does not fit its bundle: {fault}.")
    return Model(identity, backbone, bundle)
