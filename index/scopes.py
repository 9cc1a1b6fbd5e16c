"""What a query searches: one kind of part, under one filter, in a collection or in its shards."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crosslens.index.query import Result
from crosslens.index.shelves import Mask
from crosslens.index.vectors import Integers
from crosslens.models.arrays import Modality, Vectors
from crosslens.models.model import Thumbnails

Statistics = dict[str, Vectors]
"""Those of `sketch_search.corpus_statistics`."""


@dataclass(frozen=True)
class Hits:
    """Parts by id, with their items' numbers. Best first, ties by age."""

    parts: Integers
    items: Integers
    scores: Vectors
    complete: bool
    """Nothing lies beyond them."""

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, which: Mask | Integers | slice) -> "Hits":
        return Hits(self.parts[which], self.items[which], self.scores[which], self.complete)


def merged_hits(several: list[Hits]) -> Hits:
    columns = zip(*((each.parts, each.items, each.scores) for each in several), strict=True)
    parts, items, scores = map(np.concatenate, columns)
    complete = all(each.complete for each in several)
    return Hits(parts, items, scores, complete)[np.lexsort((parts, -scores))]


@dataclass(frozen=True)
class Subject:
    """What a query is mainly about: its picture, sketch, clip, item or vector, else its words."""

    modality: Modality | None
    vectors: Vectors
    """Of the backbone. A clip has a row a frame."""
    thumbnails: Thumbnails = ()
    parts: tuple[int, ...] = ()
    """An item's own, which the answer leaves out."""


class Scope(Protocol):
    @property
    def name(self) -> str:
        """Stands for the collection and its model. A cursor lasts as long as it does."""

    @property
    def newest_parts(self) -> tuple[int, ...]:
        """One for each of N shards, where shard I has the ids that leave I when divided by N."""

    @property
    def size(self) -> int:
        """How many parts there are, before the filter. Known once it has ranked."""

    def statistics(self) -> Statistics: ...

    def rank(self, vector: Vectors, count: int) -> Hits:
        """It may give fewer than `count` and not be complete: then ask for more."""

    def pinned(self, parts: Integers, scores: Vectors) -> Hits:
        """Those of the parts that still exist, at these scores."""

    def vectors(self, parts: Integers) -> Vectors:
        """Of the backbone."""

    def liked(self, result_id: str, with_thumbnails: bool) -> Subject | None:
        """An item's picture, frames or text, or for `ID#N` the Nth caption of item ID."""

    def exact_time(self, item: int, vector: Vectors, picture: bytes) -> float | None:
        """When a video shows this very JPEG, if it does near the moments that score best."""

    def results(self, hits: Hits) -> list[Result]: ...
