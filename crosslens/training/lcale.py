"""Training LCALE on labelled photos with sketches or captions."""

import os
from functools import partial
from typing import Any

from crosslens.corpus.labelled import class_of
from crosslens.index.datasets import Data, encode_data, read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.python_files import PathLike
from crosslens.index.validation import checked
from crosslens.index.vector_cache import cached_text_vectors
from crosslens.models.arrays import Modality
from crosslens.models.bundles import Manifest
from crosslens.models.settings import Runtime, load_settings
from crosslens.models.training.options import LcaleOptions
from crosslens.models.training.requirements import check_one_process, trainable_modalities
from crosslens.training.runs import checkpoints_of, new_bundle_folder, untrained_model, write_bundle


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
    check_one_process("LCALE")
    chosen, out = checked(LcaleOptions, options), new_bundle_folder(out)
    settings = load_settings(model=model and os.fspath(model), runtime=runtime)
    found = read_data(data, sketches, reading)
    modalities = trainable_modalities(_classes(found), chosen.modalities)
    untrained = untrained_model(found, settings)
    examples = encode_data(found.only(modalities), untrained.backbone, encoding_progress)
    examples = {
        m: each.where(each.classes != "") for m, each in examples.items() if m in modalities
    }
    # Again, since files may have turned out to be unreadable.
    readable = {m: set(examples[m].classes.tolist() if m in examples else ()) for m in modalities}
    trainable_modalities(readable, tuple(modalities))

    from crosslens.models.training.lcale_recipe import fit_lcale

    encode = partial(cached_text_vectors, untrained.backbone)
    fitted = fit_lcale(untrained, examples, encode, chosen, checkpoints_of(out), training_progress)
    return write_bundle(out, *fitted)


def _classes(data: Data) -> dict[Modality, set[str]]:
    return {
        "image": set(map(class_of, data.photos)),
        "text": {class_of(photo) for photo in data.photos if photo.texts},
        "sketch": set(map(class_of, data.sketches)),
    }
