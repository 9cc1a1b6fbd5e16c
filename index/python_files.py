"""Paths are read only here, for the Python API: nothing sent over HTTP can name a file."""

import io
import os
from pathlib import Path
from typing import Any

from PIL import Image

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence

PathLike = str | os.PathLike[str]
PictureLike = PathLike | bytes | Image.Image


def with_files_read(fields: dict[str, Any]) -> dict[str, Any]:
    named = fields.keys() & {"image", "sketch", "video"}
    return fields | {name: _read(fields[name]) for name in named}


def _read(picture: Any) -> Any:
    if isinstance(picture, Image.Image):
        picture.save(
            output := io.BytesIO(),
            "TIFF" if picture.mode in ("CMYK", "F", "I") else "PNG",
            exif=picture.getexif(),
        )
        return output.getvalue()
    if not isinstance(picture, str | os.PathLike):
        return picture
    try:
        return Path(picture).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {picture}: {sentence(error)}") from None
