"""Training from Python: `index` supplies the vectors, and `models` fits on them."""

import os
from pathlib import Path
from typing import Any

from crosslens.corpus.errors import InputError
from crosslens.corpus.labelled import class_of
from crosslens.index.collection import PathLike
from crosslens.index.datasets import Data, encode_data, read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.validation import checked
from crosslens.models.arrays import Modality
from crosslens.models.bundles import Manifest, is_bundle
from crosslens.models.files import atomically, remove
from crosslens.models.loading import find_model, load_model
from crosslens.models.model import ModelId
from crosslens.models.settings import Runtime, load_settings
from crosslens.models.training.options import LcaleOptions
from crosslens.models.training.requirements import trainable_modalities


def train_lcale(
    data: PathLike,
    out: PathLike,
    *,
    sketches: PathLike | None = None,
    model: PathLike | None = None,
    reading: dict[str, Any] | None = None,
    runtime: Runtime | None = None,
    encoding_progress: Progress = no_progress,
    training_progress: Progress = no_progress,
    **options: Any,
) -> Manifest:
    """Train LCALE on `data` and write a bundle to the new folder `out`.

    `options` are the fields of `LcaleOptions`. An interrupted call resumes when it is repeated.
    """
    chosen, out = checked(LcaleOptions, options), Path(out).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        kind = "already holds a bundle" if is_bundle(out) else "is not an empty folder"
        raise InputError(f"{out} {kind}; name a new folder.")
    found = read_data(Path(data), Path(sketches) if sketches else None, reading)
    modalities = trainable_modalities(_classes(found), chosen.modalities)
    settings = load_settings(model=model and os.fspath(model), runtime=runtime)
    backbone = (
        find_model(settings.model, settings) if settings.model else found.default_model(settings)
    )
    untrained = load_model(ModelId(backbone=backbone.backbone), settings)
    examples = encode_data(found.only(modalities), untrained.backbone, encoding_progress)
    examples = {
        m: each.where(each.classes != "") for m, each in examples.items() if m in modalities
    }
    # Again, since files may have turned out to be unreadable.
    readable = {m: set(examples[m].classes.tolist() if m in examples else ()) for m in modalities}
    trainable_modalities(readable, tuple(modalities))

    from crosslens.models.training.curves import write_curves
    from crosslens.models.training.lcale_recipe import fit_lcale

    checkpoints = out.with_name(f".{out.name}.checkpoints")
    bundle, histories = fit_lcale(untrained, examples, chosen, checkpoints, training_progress)
    with atomically(out) as scratch:
        bundle.write(scratch)
        write_curves(scratch, histories)
    remove(checkpoints)
    return bundle.manifest


def _classes(data: Data) -> dict[Modality, set[str]]:
    return {
        "image": set(map(class_of, data.photos)),
        "text": {class_of(photo) for photo in data.photos if photo.texts},
        "sketch": set(map(class_of, data.sketches)),
    }
