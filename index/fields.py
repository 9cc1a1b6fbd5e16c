"""Metadata as filters see it: flat fields with one comparable value a row."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from crosslens.corpus.records import Metadata
from crosslens.index.catalogue import Connection, scalar

Stored = int | float | str | bytes
Row = tuple[str, Stored, bool]
"""A field's name, a value, and whether that is one of a list."""

# SQLite orders numbers before text before blobs, so each type is one range of the index.
TYPE_RANGES = {
    "number": "value < ''",
    "text": "value >= '' AND value < x''",
    "boolean": "value >= x''",
}
DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_LISTED_VALUES = 50


class FieldSummary(BaseModel):
    types: list[str]
    minimum: Any
    maximum: Any
    values: list[Any] | None
    """All of them, if there are at most 50."""


def stored(value: bool | int | float | str) -> Stored:
    """Booleans become blobs, so that true is not 1. Times become UTC, so that they sort."""
    if isinstance(value, bool):
        return bytes([value])
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    if isinstance(value, str) and _MOMENT.match(value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return moment.isoformat()
    return value


def type_of(value: Stored) -> str:
    return "boolean" if isinstance(value, bytes) else "text" if isinstance(value, str) else "number"


def flatten(metadata: Metadata, prefix: str = "", in_list: bool = False) -> list[Row]:
    """Nested objects get dotted names, and a list gives a row for each element."""
    rows: list[Row] = []
    for key, value in metadata.items():
        if isinstance(value, dict):
            rows += flatten(value, f"{prefix}{key}." if prefix or key else "", in_list)
        elif isinstance(value, list):
            for each in value:
                rows += flatten({key: each}, prefix, True)
        elif value is not None:
            rows.append((prefix + key, stored(value), in_list))
    return rows


def merged(source: Metadata, user: Metadata) -> Metadata:
    """What the API set wins over what the source says, and its null hides a field."""
    return {name: value for name, value in (source | user).items() if value is not None}


def field_ids(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT name, id FROM field_names ORDER BY name"))


def types_in(db: Connection, field: int) -> list[str]:
    return [
        name
        for name, condition in TYPE_RANGES.items()
        if scalar(db, f"SELECT 1 FROM fields WHERE field = ? AND {condition} LIMIT 1", field)
    ]


def summarise_fields(db: Connection) -> dict[str, FieldSummary]:
    summaries = {}
    for name, field in field_ids(db).items():
        values = [scalar(db, "SELECT min(value) FROM fields WHERE field = ?", field)]
        if values[0] is None:
            continue
        following = "SELECT min(value) FROM fields WHERE field = ? AND value > ?"
        while len(values) <= _LISTED_VALUES:
            if (value := scalar(db, following, field, values[-1])) is None:
                break
            values.append(value)
        summaries[name] = FieldSummary(
            types=types_in(db, field),
            minimum=_shown(values[0]),
            maximum=_shown(scalar(db, "SELECT max(value) FROM fields WHERE field = ?", field)),
            values=list(map(_shown, values)) if len(values) <= _LISTED_VALUES else None,
        )
    return summaries


def joined_summaries(shards: list[dict[str, FieldSummary]]) -> dict[str, FieldSummary]:
    def as_sqlite_sorts(value: Any) -> tuple[int, Any]:
        return list(TYPE_RANGES).index(type_of(stored(value))), value

    joined = {}
    for name in sorted({name for shard in shards for name in shard}):
        own = [shard[name] for shard in shards if name in shard]
        values = {as_sqlite_sorts(value) for each in own for value in each.values or ()}
        is_listed = all(each.values for each in own) and len(values) <= _LISTED_VALUES
        joined[name] = FieldSummary(
            types=[kind for kind in TYPE_RANGES if any(kind in each.types for each in own)],
            minimum=min((each.minimum for each in own), key=as_sqlite_sorts),
            maximum=max((each.maximum for each in own), key=as_sqlite_sorts),
            values=[value for _, value in sorted(values)] if is_listed else None,
        )
    return joined


def _shown(value: Stored) -> Any:
    return bool(value[0]) if isinstance(value, bytes) else value
