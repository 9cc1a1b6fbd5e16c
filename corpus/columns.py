"""Which of a table's columns name the pictures, and which hold the captions."""

import re
from collections.abc import Sequence
from typing import Any

from crosslens.corpus.video_limits import VIDEO_EXTENSIONS
from crosslens.corpus.walk import PICTURE_EXTENSIONS, extension_of

FILE_COLUMNS = (
    *("file_name", "filename", "file_names", "image_path", "filepath", "file_path"),
    *("image", "image_name", "file", "path", "picture", "photo"),
)
CAPTION_COLUMNS = ("caption", "captions", "text", "sentence", "sentences", "comment")
_EXTENSIONS = PICTURE_EXTENSIONS | VIDEO_EXTENSIONS


def column_key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def columns_by_key(rows: Sequence[dict[str, Any]]) -> dict[str, str]:
    return {column_key(name): name for name in dict.fromkeys(name for row in rows for name in row)}


def names_picture(cell: str) -> bool:
    return "://" not in cell and extension_of(cell.strip()) in _EXTENSIONS


def file_columns(rows: Sequence[dict[str, Any]], columns: dict[str, str]) -> list[str]:
    """By a usual name, by Hugging Face's ending, or else the first that holds picture names."""
    if usual := [columns[key] for key in FILE_COLUMNS if key in columns]:
        return usual[:1]
    if several := [name for key, name in columns.items() if re.search("_file_names?$", key)]:
        return several
    return [
        name
        for row in rows[:5]
        for name, cell in row.items()
        if isinstance(cell, str) and names_picture(cell) and column_key(name) not in CAPTION_COLUMNS
    ][:1]
