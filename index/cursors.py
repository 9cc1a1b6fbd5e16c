"""Cursors hold all that the next page needs, so that any process can continue, at any time."""

import base64
import hashlib
import struct
import zlib
from dataclasses import dataclass, replace

import numpy as np
from pydantic_core import to_json

from crosslens.corpus.errors import CursorExpiredError, InputError
from crosslens.index.query import Query
from crosslens.index.vectors import Integers
from crosslens.models.arrays import Vectors

_HEADER = struct.Struct("<8s8sfqq?BH")
_PIN = np.dtype([("part", "<i8"), ("score", "<f4")])


@dataclass(frozen=True)
class Cursor:
    vector: Vectors
    """Encoding the query again could differ in the last digits, and so reorder results."""
    truncated: bool
    newest_parts: tuple[int, ...] = ()
    """Parts written after the first page are left out, so a replaced item cannot show twice."""
    pinned: tuple[tuple[int, float], ...] = ()
    """Parts that keep these scores, whatever the vector gives them."""
    shown: int = 0
    last_score: float = np.inf
    last_part: int = 0

    def pinning(self, parts: Integers, scores: Vectors) -> "Cursor":
        pairs = zip(parts.tolist(), scores.astype(np.float32).tolist(), strict=True)
        return replace(self, pinned=tuple(pairs))

    def write(self, ranking: str, query: Query) -> str:
        position = (self.last_score, self.last_part, self.shown, self.truncated)
        body = _HEADER.pack(
            *_digests(ranking, query), *position, len(self.pinned), len(self.newest_parts)
        )
        body += np.array(self.newest_parts, "<i8").tobytes()
        body += np.array(list(self.pinned), _PIN).tobytes() + self.vector.astype("<f2").tobytes()
        return base64.urlsafe_b64encode(body + _checksum(body)).decode().rstrip("=")


def read_cursor(ranking: str, query: Query, dimension: int) -> Cursor:
    """`ranking` names the collection and its model: a cursor lasts as long as they do."""
    invalid = InputError("The cursor is not one that crosslens gave out.")
    try:
        data = base64.urlsafe_b64decode(f"{query.cursor}==")
        of_ranking, of_query, score, part, shown, truncated, pins, shards = _HEADER.unpack_from(
            data
        )
        newest = np.frombuffer(data, "<i8", shards, _HEADER.size)
        pinned = np.frombuffer(data, _PIN, pins, start := _HEADER.size + newest.nbytes)
        vector = np.frombuffer(data[start + pinned.nbytes : -4], "<f2").astype(np.float32)
    except (ValueError, struct.error):
        raise invalid from None
    if data[-4:] != _checksum(data[:-4]) or shown < 0 or not np.isfinite(vector).all():
        raise invalid
    expected_ranking, expected_query = _digests(ranking, query)
    if of_ranking != expected_ranking or len(vector) != dimension:
        raise CursorExpiredError(
            "The cursor has expired: the collection or its model has changed. Search again."
        )
    if of_query != expected_query:
        raise InputError("The cursor belongs to another query; only k may change between pages.")
    return Cursor(
        vector, truncated, tuple(newest.tolist()), tuple(pinned.tolist()), shown, score, part
    )


def _digests(ranking: str, query: Query) -> tuple[bytes, bytes]:
    asked = hashlib.sha256()
    for name, value in query:
        if name not in ("k", "cursor"):
            asked.update(value if isinstance(value, bytes) else _canonical(value))
    return hashlib.sha256(ranking.encode()).digest()[:8], asked.digest()[:8]


def _canonical(value: object) -> bytes:
    return to_json(dict(sorted(value.items())) if isinstance(value, dict) else value)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
