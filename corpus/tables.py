"""Caption and metadata tables of every format, read into one shape."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from crosslens.corpus.columns import (
    CAPTION_COLUMNS,
    FILE_COLUMNS,
    column_key,
    columns_by_key,
    file_columns,
)
from crosslens.corpus.delimited import NotATableError, read_delimited
from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Metadata, SourceOptions, sentence
from crosslens.corpus.walk import File

TABLE_EXTENSIONS = frozenset({"csv", "tsv", "txt", "token", "jsonl", "ndjson", "json", "parquet"})

_TABLE_NAME = re.compile(
    r"(captions?|metadata)\.(csv|tsv|txt|jsonl|ndjson|json|parquet)"
    r"|(captions|dataset)_.+\.json|(?!.*\.lemma\.).+\.token(\.txt)?",
    re.IGNORECASE,
)
# img2dataset and clip-retrieval copy a picture's whole EXIF, position included, into this column.
_EXIF_COLUMN = "exif"


@dataclass(frozen=True)
class Row:
    files: list[str]
    texts: list[str]
    metadata: Metadata


def is_table(file: File) -> bool:
    """Whether a file in a folder has a name that marks it as the folder's table."""
    return bool(_TABLE_NAME.fullmatch(file.name.rpartition("/")[2]))


def read_text(file: File) -> str:
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text; save it as UTF-8.") from None


def read_table(file: File, options: SourceOptions) -> list[Row]:
    try:
        rows = list(_raw_rows(file, options))
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file.name} cannot be read: {sentence(error)}") from error
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{file.name} has rows that are not objects.")
    return interpret_rows(rows, options)


def interpret_rows(rows: list[dict[str, Any]], options: SourceOptions) -> list[Row]:
    """Sort each row's cells into file names, captions and metadata."""
    keys = columns_by_key(rows)
    naming = file_columns(rows, keys)
    wanted = [column_key(options.caption_column)] if options.caption_column else CAPTION_COLUMNS
    caption_columns = [keys[key] for key in wanted if key in keys][:1]
    if rows and options.caption_column and not caption_columns:
        raise InputError(f"No column is named {options.caption_column!r}: {', '.join(keys)}.")
    private = {name for row in rows for name in row if name.strip().lower() == _EXIF_COLUMN}
    used = {*naming, *caption_columns, *(() if options.gps else private)}
    return [
        Row(
            _strings(row, naming),
            _strings(row, caption_columns),
            plain({name: value for name, value in row.items() if name not in used}),
        )
        for row in rows
    ]


def plain(value: Any) -> Any:
    """The value as JSON holds it. What JSON cannot hold becomes None, and objects drop Nones."""
    if isinstance(value, dict):
        return {str(key): each for key, raw in value.items() if (each := plain(raw)) is not None}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return _valid(value)
    return value if isinstance(value, int) else None


def _valid(text: str) -> str:
    """JSON can spell half an emoji, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _strings(row: dict[str, Any], columns: list[str]) -> list[str]:
    cells = [row.get(column) for column in columns]
    values = [each for cell in cells for each in (cell if isinstance(cell, list) else [cell])]
    return [_valid(value.strip()) for value in values if isinstance(value, str) and value.strip()]


def _raw_rows(file: File, options: SourceOptions) -> Iterable[Any]:
    if file.extension == "parquet":
        return parquet_rows(file)
    text = read_text(file)
    if file.extension in ("jsonl", "ndjson"):
        return json_lines(text, file.name)
    if file.extension == "json":
        return _json_rows(json.loads(text), file.name)
    key_columns = {*FILE_COLUMNS, *CAPTION_COLUMNS, column_key(options.caption_column or "text")}
    return read_delimited(text, file.name, key_columns, options.day_first)


@contextmanager
def open_parquet(file: File) -> Iterator[Any]:
    import pyarrow.parquet

    with file.open() as opened, pyarrow.parquet.ParquetFile(opened, pre_buffer=False) as table:
        yield table


def parquet_rows(file: File) -> list[dict[str, Any]]:
    """Every column but those of raw bytes."""
    with open_parquet(file) as table:
        names = [each.name for each in table.schema_arrow if "binary" not in str(each.type)]
        return table.read(names, use_threads=False).to_pylist()


def has_raw_bytes(parquet: File) -> bool:
    with open_parquet(parquet) as table:
        return any("binary" in str(each.type) for each in table.schema_arrow)


def json_lines(text: str, name: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {number} is not JSON: {error.msg}.") from None


def _json_rows(document: Any, name: str) -> list[Any]:
    if isinstance(document, list):
        return document
    try:
        if "annotations" in document:
            return _coco_rows(document)
        return [_karpathy_row(image) for image in document["images"]]
    except (KeyError, TypeError, AttributeError):
        raise NotATableError(
            f"{name} is not COCO or Karpathy captions, or a list of rows."
        ) from None


def _coco_rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    captions = defaultdict(list)
    for annotation in document["annotations"]:
        captions[annotation["image_id"]].append(annotation["caption"])
    return [{**image, "caption": captions[image["id"]]} for image in document["images"]]


def _karpathy_row(image: dict[str, Any]) -> dict[str, Any]:
    row = dict(image)
    file_name = "/".join(filter(None, [row.pop("filepath", None), row.pop("filename")]))
    captions = [sentence["raw"] for sentence in row.pop("sentences")]
    row.pop("sentids", None)
    return {**row, "file_name": file_name, "caption": captions}
