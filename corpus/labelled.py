"""A source as training and evaluation data: photos with captions and classes, and sketches."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from crosslens.corpus.records import Record
from crosslens.corpus.tables import json_lines, read_text
from crosslens.corpus.walk import PICTURE_EXTENSIONS, File

_SKETCH_FOLDERS = {"sketch", "sketches"}
_NOT_CLASSES = {"photo", "photos", "images", "seen", "unseen", "train", "val", "test"}


def is_sketch(item_id: str) -> bool:
    return bool(_SKETCH_FOLDERS.intersection(folders_of(item_id)))


def folders_of(item_id: str) -> list[str]:
    return item_id.lower().split("/")[:-1]


def class_name(written: object) -> str:
    """One spelling for `Wine-Bottle`, `wine_bottle` and `wine bottle`."""
    return " ".join(re.split(r"[\s_-]+", str(written).casefold())).strip()


def class_of(record: Record) -> str:
    """The `label` column, or else the picture's folder; empty if neither names a class."""
    if "label" in record.metadata:
        return class_name(record.metadata["label"])
    folder = "".join(folders_of(record.id)[-1:])
    return "" if folder in _SKETCH_FOLDERS | _NOT_CLASSES else class_name(folder)


def photo_stem(sketch_id: str) -> str:
    """Sketchy's convention: `ID-N.png` was drawn from the photo `ID.jpg`."""
    return re.sub(r"-\d+$", "", Path(sketch_id).stem)


def as_sketch(record: Record) -> Record:
    return replace(record, is_sketch=True, texts=(), vectors=None)


def sketch_records(files: list[File]) -> Iterator[Record]:
    """Sketches from pictures, and from Quick, Draw! files with a drawing a line."""
    for file in files:
        if file.extension in PICTURE_EXTENSIONS:
            yield Record(file.name, read=file.read, is_sketch=True)
        elif file.extension == "ndjson":
            for number, row in enumerate(json_lines(read_text(file), file.name), 1):
                word = row.get("word") if isinstance(row, dict) else None
                label = {"label": word or Path(file.name).stem}
                read = partial(str.encode, json.dumps(row))
                yield Record(f"{file.name}#{number}", read=read, metadata=label, is_sketch=True)
