"""Training SRCL on captioned pictures."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Record
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.python_files import PathLike
from crosslens.index.validation import checked
from crosslens.models.bundles import Manifest
from crosslens.models.devices import chosen_device
from crosslens.models.settings import Runtime, load_settings
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.requirements import check_captioned, check_one_process
from crosslens.training.runs import checkpoints_of, new_bundle_folder, untrained_model, write_bundle


def train_srcl(
    data: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    reading: dict[str, Any] | None = None,
    runtime: Runtime | None = None,
    encoding_progress: Progress = no_progress,
    training_progress: Progress = no_progress,
    **options: Any,
) -> Manifest:
    """Train SRCL on the captioned pictures of `data` and write a bundle to the new folder `out`.

    `options` are the fields of `SrclOptions`. An interrupted call resumes when it is repeated.
    """
    chosen, out = checked(SrclOptions, options), new_bundle_folder(out)
    if chosen.tune == "adapters":
        check_one_process("Training adapters")
    settings = load_settings(model=model and os.fspath(model), runtime=runtime)
    found = read_data(data, None, reading)
    found = replace(found, photos=[each for each in found.photos if each.texts], sketches=[])
    check_captioned(len(found.photos))

    from crosslens.models.training.distributed import first_goes_ahead, process_group
    from crosslens.models.training.srcl_recipe import fit_srcl

    with process_group(chosen_device(settings)):
        with first_goes_ahead():
            backbone = untrained_model(found, settings).backbone
            examples = encode_data(found, backbone, encoding_progress)
        if "text" not in examples:
            raise InputError("The data has vectors for its pictures, but none for their captions.")
        # Again, since files may have turned out to be unreadable, or copies of each other.
        check_captioned(len(set(examples["image"].hashes.tolist())))
        towers = None
        if chosen.tune != "adapters":
            from crosslens.models.training.tower_tuning import FrozenTowers

            read = _reader(found.photos, set(examples["image"].names))
            towers = FrozenTowers(backbone, settings, read)
        checkpoints = checkpoints_of(out)
        fitted = fit_srcl(backbone.id, examples, chosen, checkpoints, training_progress, towers)
        return write_bundle(out, *fitted)


def _reader(photos: list[Record], wanted: set[str]) -> Callable[[str], bytes]:
    """It tries each file now, rather than fail hours into an epoch."""
    readers = {}
    for photo in photos:
        with suppress(InputError, OSError):
            if photo.id in wanted and photo.read and photo.read():
                readers[photo.id] = photo.read
    if lacking := sorted(wanted - set(readers)):
        raise InputError(
            f"Tuning the towers needs the pictures themselves, and {len(lacking):,} are known "
            f"only by their vectors, such as {lacking[0]!r}."
        )
    return lambda name: readers[name]()
