"""Training by instance discrimination (MoCo, SimCLR) on unlabelled pictures or videos."""

import hashlib
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Record
from crosslens.index.datasets import read_data
from crosslens.index.entries import Progress, no_progress
from crosslens.index.python_files import PathLike
from crosslens.index.validation import checked
from crosslens.index.vector_cache import encode_records
from crosslens.index.visuals import Visual, read_visuals
from crosslens.models.arrays import Vectors
from crosslens.models.backbone import Backbone
from crosslens.models.bundles import Manifest
from crosslens.models.devices import chosen_device
from crosslens.models.examples import short_hash
from crosslens.models.settings import Runtime, load_settings
from crosslens.models.training.options import MocoOptions
from crosslens.training.runs import checkpoints_of, new_bundle_folder, untrained_model, write_bundle

_ITEMS_AT_ONCE = 32


def train_moco(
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
    """Train on the pictures and videos of `data` and write a bundle to the new folder `out`.

    `options` are the fields of `MocoOptions`. An interrupted call resumes when it is repeated.
    """
    chosen, out = checked(MocoOptions, options), new_bundle_folder(out)
    settings = load_settings(model=model and os.fspath(model), runtime=runtime)
    found, device = read_data(data, None, reading), chosen_device(settings)

    from crosslens.models.training.distributed import first_goes_ahead, process_group
    from crosslens.models.training.footage import Footage
    from crosslens.models.training.moco_recipe import MocoRun, starting_network

    hashes: dict[np.uint64, None] = {}
    items = _distinct(read_visuals(found, encoding_progress), hashes)

    def run() -> MocoRun:
        trained_on, checkpoints = np.array(list(hashes)), checkpoints_of(out)
        return MocoRun(backbone.id, trained_on, chosen, device, checkpoints, training_progress)

    with process_group(device):
        with first_goes_ahead():
            backbone = untrained_model(found, settings).backbone
        if chosen.encoder:
            start = starting_network(chosen.encoder, chosen)
            out.parent.mkdir(parents=True, exist_ok=True)
            footage = Footage(items, chosen.side, out.parent)
            bundle, histories = run().fit_encoder(footage, start)
        else:
            with first_goes_ahead():
                vectors = _encoded_views(items, backbone, chosen)
            bundle, histories = run().fit_head(vectors)
        return write_bundle(out, bundle, histories)


def _distinct(visuals: Iterator[Visual], hashes: dict[np.uint64, None]) -> Iterator[list[bytes]]:
    """Each item's thumbnails, noting its hash. A copy of a file would be its own negative."""
    for visual in visuals:
        if (key := short_hash(visual.hash)) not in hashes:
            hashes[key] = None
            yield visual.thumbnails
    if len(hashes) < 2:
        raise InputError(
            f"Training needs at least 2 different pictures or videos, and could read {len(hashes)}."
        )


def _encoded_views(
    items: Iterator[list[bytes]], backbone: Backbone, options: MocoOptions
) -> Vectors:
    """(items, views, dimension). A video's views show evenly spaced moments."""
    from crosslens.models.training.moco_recipe import fixed_view

    def view(frames: list[bytes], n: int) -> Record:
        thumbnail = frames[len(frames) * (2 * n + 1) // (2 * count)]
        recipe = hashlib.sha256(f"view {n} {sorted(options.augment)}".encode() + thumbnail).digest()
        return Record("", read=partial(fixed_view, thumbnail, n, options.augment), hash=recipe)

    vectors, count = [], options.views
    while batch := list(islice(items, _ITEMS_AT_ONCE)):
        views = [view(frames, n) for frames in batch for n in range(count)]
        entries = encode_records(backbone, views, no_progress)
        vectors += [entry.contents[0].vector for entry in entries]
    return np.array(vectors).reshape(-1, count, backbone.dimension)
