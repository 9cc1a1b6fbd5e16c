"""From a `--model` value, or a collection's record, to a model that is ready to use."""

from pathlib import Path

from crosslens.corpus.errors import ModelError
from crosslens.models.backbone import load_backbone
from crosslens.models.model import Model, ModelId
from crosslens.models.settings import Settings
from crosslens.models.weights import find_weights


def find_model(name: str, settings: Settings) -> ModelId:
    return ModelId(backbone=find_weights(name, settings.cache).id)


def check_same_model(recorded: ModelId, given: ModelId) -> ModelId:
    """Vectors of different weights do not compare, even at the same width."""
    if not recorded.same_as(given):
        raise ModelError(f"The collection was built with {recorded}, not {given}.")
    return given


def load_model(identity: ModelId, settings: Settings, collection: Path | None = None) -> Model:
    return Model(identity, load_backbone(identity.backbone, settings))
