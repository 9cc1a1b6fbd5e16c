"""Read DATA, a source or a collection, into cached backbone vectors."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from crosslens.corpus.errors import InputError
from crosslens.corpus.labelled import as_sketch, class_of, is_sketch, photo_stem, sketch_records
from crosslens.corpus.records import Findings, Record, SourceOptions
from crosslens.corpus.sources import read_source
from crosslens.corpus.walk import file_at, walk
from crosslens.index.catalogue import MODALITY, Catalogue, is_collection
from crosslens.index.collection_data import collection_records, stored_contents
from crosslens.index.contents import Content
from crosslens.index.entries import Entry, Progress
from crosslens.index.python_files import PathLike, as_path
from crosslens.index.vector_cache import encode_records
from crosslens.models.arrays import Modality
from crosslens.models.backbone import Backbone
from crosslens.models.examples import Dataset, Examples, short_hash
from crosslens.models.identity import ModelId
from crosslens.models.loading import find_model
from crosslens.models.settings import DEFAULT_MODEL, Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """Records, not yet encoded."""

    photos: list[Record]
    sketches: list[Record]
    collection: Path | None = None

    def only(self, modalities: list[Modality]) -> "Data":
        photos = self.photos
        if "text" not in modalities:
            photos = [replace(photo, texts=()) for photo in photos]
        return Data(photos, self.sketches if "sketch" in modalities else [], self.collection)

    def default_model(self, settings: Settings) -> ModelId:
        """A collection's own model, or else the default one."""
        if not self.collection:
            return find_model(DEFAULT_MODEL, settings)
        with closing(Catalogue(self.collection)) as catalogue:
            return catalogue.model_id


def read_data(
    data: PathLike, sketches: PathLike | None = None, reading: dict[str, Any] | None = None
) -> Data:
    """`sketches`, a folder or a Quick, Draw! file, stands in for the data's own."""
    location, findings = _local(data), Findings()
    from_collection = is_collection(location)
    if from_collection:
        records = collection_records(location)
    else:
        records = list(read_source(location, SourceOptions().updated(reading or {}), findings))
    photos = [record for record in records if not is_sketch(record.id)]
    if sketches:
        if not (root := _local(sketches).resolve()).exists():
            raise InputError(f"The sketches {sketches} do not exist.")
        files = list(walk(root, (), findings)) if root.is_dir() else [file_at(root, root.name)]
        classes = set(map(class_of, photos))
        drawn = [each for each in sketch_records(files) if class_of(each) in classes]
        if not drawn:
            raise InputError(f"No sketch in {sketches} has the class of a photo in {location}.")
    else:
        drawn = [as_sketch(record) for record in records if is_sketch(record.id) and record.read]
        stroke_files = [name for name in findings.unsupported if is_sketch(name)]
        drawn += sketch_records([file_at(location / each, each) for each in stroke_files])
    for name, reason in findings.skipped.items():
        log.warning("Skipped %r: %s", name, reason)
    return Data(photos, drawn, location if from_collection else None)


def _local(given: PathLike) -> Path:
    if str(path := as_path(given)).lower().startswith("s3:/"):  # A Path keeps one of the slashes.
        raise InputError(
            "Training and evaluation take no s3:// address; index it, and give the collection."
        )
    return path


class Row(NamedTuple):
    modality: Modality
    name: str
    content: Content
    label: str
    picture: str


def encode_data(
    data: Data, backbone: Backbone, progress: Progress, thumbnails: bool = False
) -> Dataset:
    """Videos are left out."""
    photos = [record for record in data.photos if not record.video]
    contents = encode_photos(replace(data, photos=photos), backbone, progress, thumbnails)
    rows = []
    for record in photos:
        own, label = contents[record.id], class_of(record)
        if any(content.kind == "image" for content in own):
            for each in own:
                name = record.id if each.text is None else each.text
                rows.append(Row(MODALITY[each.kind], name, each, label, record.id))
    if not rows:
        hint = "; videos serve `train moco` and `evaluate --probe`" * (
            len(photos) < len(data.photos)
        )
        raise InputError(f"The data has no readable photos{hint}.")
    by_stem = {(row.label, Path(row.picture).stem): row.picture for row in rows}
    for entry in _entries(data.sketches, backbone, progress, thumbnails):
        name, label = entry.record.id, class_of(entry.record)
        drawn_from = by_stem.get((label, photo_stem(name)), "")
        rows += [Row("sketch", name, each, label, drawn_from) for each in entry.contents]
    return examples_of(rows)


def encode_photos(
    data: Data, backbone: Backbone, progress: Progress, thumbnails: bool = False
) -> dict[str, list[Content]]:
    """Each photo's or video's contents, by id. One that cannot be read has none."""
    stored = stored_contents(data.collection, backbone, thumbnails) if data.collection else {}
    waiting = [record for record in data.photos if record.id not in stored]
    entries = _entries(waiting, backbone, progress, thumbnails)
    return stored | {entry.record.id: entry.contents for entry in entries}


def _entries(
    records: list[Record], backbone: Backbone, progress: Progress, thumbnails: bool
) -> list[Entry]:
    entries = encode_records(backbone, records, progress, thumbnails) if records else []
    for entry in entries:
        if entry.error:
            log.warning("Skipped %r: %s", entry.record.id, entry.error)
    return entries


def examples_of(rows: list[Row]) -> Dataset:
    dataset = {}
    for modality in get_args(Modality):
        if own := [row for row in rows if row.modality == modality]:
            _, names, contents, classes, pictures = zip(*own, strict=True)
            dataset[modality] = Examples(
                np.array(names, object),
                np.array([content.vector for content in contents]),
                np.array(classes),
                np.array(pictures),
                np.array([short_hash(content.hash) for content in contents]),
                np.array([content.thumbnail or None for content in contents], object),
            )
    return dataset
