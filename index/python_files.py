"""Paths are read only here, for the Python API: nothing sent over HTTP can name a file."""

import io
import os
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence

PathLike = str | os.PathLike[str]
PictureLike = PathLike | bytes | Image.Image


def as_path(given: PathLike) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's fails on a name like ~a.png)


def with_files_read(fields: dict[str, Any], to_keep: bool = False) -> dict[str, Any]:
    named = fields.keys() & {"image", "sketch", "video"}
    return fields | {name: _read(fields[name], to_keep) for name in named}


def _read(given: Any, to_keep: bool) -> Any:
    try:
        if isinstance(given, Image.Image):
            return _saved(given, to_keep)
        return as_path(given).read_bytes() if isinstance(given, str | os.PathLike) else given
    except OSError as error:
        raise InputError(f"Cannot read {given}: {sentence(error)}") from None


def _saved(picture: Image.Image, to_keep: bool) -> bytes:
    """Without loss. Compressing a photo takes seconds, which only one that is kept is worth."""
    picture.load()  # A TIFF turns itself upright as it loads, and drops the tag.
    output, exif = io.BytesIO(), picture.getexif()
    if picture.mode == "RGB" and not picture.has_transparency_data and not to_keep:
        turn = ExifTags.Base.Orientation
        picture.save(output, "TIFF", compression="raw", tiffinfo={turn: exif.get(turn, 1)})
    else:
        picture.save(output, "TIFF" if picture.mode in ("CMYK", "F", "I") else "PNG", exif=exif)
    return output.getvalue()
