"""Training SRCL on captioned pictures."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Record
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.python_files import PathLike
from crosslens.index.validation import checked
from crosslens.models.bundles import Manifest, read_bundle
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
    found = read_data(Path(data), None, reading)
    found = replace(found, photos=[each for each in found.photos if each.texts], sketches=[])
    check_captioned(len(found.photos))

    from crosslens.models.training.distributed import first_goes_ahead, process_group
    from crosslens.models.training.srcl_recipe import fit_srcl
    from crosslens.models.training.tower_tuning import FrozenTowers

    with process_group():
        with first_goes_ahead():
            backbone = untrained_model(found, model, runtime).backbone
            examples = encode_data(found, backbone, encoding_progress)
        if "text" not in examples:
            raise InputError("The data has vectors for its pictures, but none for their captions.")
        # Again, since files may have turned out to be unreadable, or copies of each other.
        check_captioned(len(set(examples["image"].hashes.tolist())))
        towers = None
        if chosen.tune != "adapters":
            read = _reader(found.photos, set(examples["image"].names))
            towers = FrozenTowers(backbone, load_settings(), read)
        checkpoints = checkpoints_of(out)
        fitted = fit_srcl(backbone.id, examples, chosen, checkpoints, training_progress, towers)
        write_bundle(out, *fitted)
    return read_bundle(out).manifest


def _reader(photos: list[Record], wanted: set[str]) -> Callable[[str], bytes]:
    readers = {photo.id: photo.read for photo in photos if photo.read}
    if lacking := sorted(wanted - set(readers)):
        raise InputError(
            f"Tuning the towers needs the pictures themselves, and {len(lacking):,} are known "
            f"only by their vectors, such as {lacking[0]!r}."
        )
    return lambda name: readers[name]()
