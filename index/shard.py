"""One shard's side of a sharded collection. All that goes in or out can be pickled.

Shard I of N shows its part and item numbers as `N * number + I`, so they are unique, keep their
order, and say where they belong.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crosslens.corpus.errors import CrosslensError, InputError
from crosslens.index.catalogue import Kind
from crosslens.index.collection import Collection
from crosslens.index.fields import field_ids, types_in
from crosslens.index.filters import FieldTypes
from crosslens.index.generations import ModelChangedError
from crosslens.index.items import Item, Listing, Shown, existing_items, list_items
from crosslens.index.query import Result
from crosslens.index.reports import CollectionInfo
from crosslens.index.scopes import Hits, Statistics, Subject
from crosslens.index.shelf_scope import ShelfScope
from crosslens.index.sources import list_sources
from crosslens.index.vectors import Integers
from crosslens.models.arrays import Vectors
from crosslens.models.identity import ModelId

_DETAILED_HITS = 64

AnyShown = TypeVar("AnyShown", bound=Shown)


@dataclass(frozen=True)
class ShardState:
    name: str
    """Its view's."""
    model: ModelId
    fields: FieldTypes


@dataclass(frozen=True)
class Within:
    """Which scope a call is about."""

    names: tuple[str, ...]
    target: Kind
    filter: dict[str, Any] | None
    fields: FieldTypes


@dataclass(frozen=True)
class Ranked:
    hits: Hits
    newest_part: int
    size: int
    results: list[Result]
    vectors: Vectors
    """Both for the first few hits, which spares most queries a second call."""


def shard_folder(index: int, count: int) -> str:
    return f"{index}-of-{count}"


class Shard:
    def __init__(self, parent: Path, index: int, count: int) -> None:
        self._collection = Collection(parent / shard_folder(index, count))
        self._index, self._count = index, count
        with self._collection.views.read() as (db, _):
            if any(each.options.shard != f"{index}/{count}" for each in list_sources(db)):
                raise InputError(
                    f"{self._collection.name} was not indexed with --shard {index}/{count}."
                )

    def answer(self, method: str, *arguments: Any) -> Any:
        """An error is returned rather than raised, since transports log and rewrite those."""
        try:
            return getattr(self, method)(*arguments)
        except CrosslensError as error:
            return error

    def state(self) -> ShardState:
        with self._collection.views.read() as (db, view):
            fields = {name: types_in(db, field) for name, field in field_ids(db).items()}
            return ShardState(view.name, view.generation.model, fields)

    def version(self) -> int:
        return self._collection.version

    def bundle_files(self, model: ModelId) -> dict[Path, bytes]:
        assert model.bundle
        folder = model.bundle.copy_in(self._collection.catalogue.folder)
        files = filter(Path.is_file, folder.rglob("*"))
        return {path.relative_to(folder): path.read_bytes() for path in files}

    def rank(self, within: Within, vector: Vectors, count: int) -> Ranked:
        with self._scope(within) as scope:
            hits = scope.rank(vector, count)
            first = hits[: min(count, _DETAILED_HITS)]
            results, vectors = self._shown(scope.results(first)), scope.vectors(first.parts)
            return Ranked(
                self._hits(hits), self._outer(scope.newest_parts[0]), scope.size, results, vectors
            )

    def pinned(self, within: Within, parts: Integers, scores: Vectors) -> Hits:
        with self._scope(within) as scope:
            return self._hits(scope.pinned(parts // self._count, scores))

    def vectors(self, within: Within, parts: Integers) -> Vectors:
        with self._scope(within) as scope:
            return scope.vectors(parts // self._count)

    def results(self, within: Within, hits: Hits) -> dict[int, Result]:
        with self._scope(within) as scope:
            present = scope.pinned(hits.parts // self._count, hits.scores)
            results = self._shown(scope.results(present))
            return dict(zip(self._outer(present.parts).tolist(), results, strict=True))

    def exact_time(self, within: Within, item: int, vector: Vectors, jpeg: bytes) -> float | None:
        with self._scope(within) as scope:
            return scope.exact_time(item // self._count, vector, jpeg)

    def statistics(self, within: Within, known_mean: Vectors | None) -> Statistics | None:
        """None if they are those that the caller has, since they take megabytes."""
        with self._scope(within) as scope:
            own = scope.statistics()
        is_known = own and known_mean is not None and np.array_equal(own["mean"], known_mean)
        return None if is_known else own

    def liked(self, within: Within, result_id: str, with_thumbnails: bool) -> Subject | None:
        with self._scope(within) as scope:
            found = scope.liked(result_id, with_thumbnails)
            return found and replace(found, parts=tuple(map(self._outer, found.parts)))

    def items(self, ids: list[str]) -> list[Item]:
        with self._collection.catalogue.read() as db:
            return self._shown(existing_items(db, ids))

    def numbered(self, numbers: list[int]) -> list[Item]:
        own = [number // self._count for number in numbers if number % self._count == self._index]
        return self._shown(self._collection.numbered(own))

    def page(self, listing: Listing, fields: FieldTypes) -> tuple[list[Item], bool]:
        """Also whether more follow."""
        after = max(int(listing.cursor or 0) - self._index, 0) // self._count
        with self._collection.catalogue.read() as db:
            page = list_items(db, listing.model_copy(update={"cursor": str(after)}), fields)
        return self._shown(page.items), bool(page.next_cursor)

    def thumbnail(self, number: int, time: float | None) -> bytes:
        return self._collection.thumbnail(number // self._count, time)

    def original(self, number: int) -> dict[str, Any]:
        return vars(self._collection.original(number // self._count)) | {"read": None}

    def read_original(self, number: int) -> bytes:
        return self._collection.original(number // self._count).read()

    def info(self) -> CollectionInfo:
        return self._collection.info()

    @contextmanager
    def _scope(self, within: Within) -> Iterator[ShelfScope]:
        with self._collection.views.read() as (db, view):
            if view.name != within.names[self._index]:
                raise ModelChangedError("A shard's model has just changed; try again.")
            yield ShelfScope(db, view, within.target, within.filter, within.fields)

    def _outer(self, inner: Any) -> Any:
        return inner * self._count + self._index

    def _hits(self, hits: Hits) -> Hits:
        return replace(hits, parts=self._outer(hits.parts), items=self._outer(hits.items))

    def _shown(self, shown: list[AnyShown]) -> list[AnyShown]:
        for each in shown:
            each.number = self._outer(each.number)
        return shown
