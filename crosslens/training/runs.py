"""What every training method does before and after fitting."""

from pathlib import Path
from typing import TYPE_CHECKING

from crosslens.corpus.errors import InputError
from crosslens.index.datasets import Data
from crosslens.index.python_files import PathLike, as_path
from crosslens.models.bundles import Bundle, Manifest, is_bundle, read_bundle
from crosslens.models.files import atomically, remove
from crosslens.models.identity import ModelId
from crosslens.models.loading import find_model, load_model
from crosslens.models.model import Model
from crosslens.models.settings import Settings

if TYPE_CHECKING:
    from crosslens.models.training.series import Histories


def new_bundle_folder(out: PathLike) -> Path:
    folder = as_path(out).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        kind = "already holds a bundle" if is_bundle(folder) else "is not an empty folder"
        raise InputError(f"{folder} {kind}; name a new folder.")
    return folder


def checkpoints_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.checkpoints")


def untrained_model(data: Data, settings: Settings) -> Model:
    """The backbone of the named model, or else of the data's own, without heads."""
    found = find_model(settings.model, settings) if settings.model else data.default_model(settings)
    backbone = found.backbone
    if backbone.tuned_from and data.collection and not settings.model:
        backbone = load_model(found, settings, data.collection).backbone.id  # Its own copy.
    return load_model(ModelId(backbone=backbone), settings)


def write_bundle(out: Path, bundle: Bundle, histories: "Histories") -> Manifest:
    """The manifest as written, which has the checksum, and tuned towers at their new place."""
    from crosslens.models.training.curves import write_curves
    from crosslens.models.training.distributed import is_first, wait_for_all

    wait_for_all()  # Another process may still be reading a checkpoint.
    if is_first():
        with atomically(out) as scratch:
            bundle.write(scratch)
            if histories:
                write_curves(scratch, histories)
        remove(checkpoints_of(out))
    wait_for_all()
    return read_bundle(out).manifest
