"""The scope of a query over all shards: it asks them side by side, and merges what they say."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crosslens.corpus.errors import CrosslensError
from crosslens.index.catalogue import Kind
from crosslens.index.query import Result
from crosslens.index.scopes import Hits, Statistics, Subject, merged_hits
from crosslens.index.shard import Ranked, Within
from crosslens.index.vectors import Integers
from crosslens.models.arrays import Vectors

Send = Callable[..., Callable[[], Any]]
"""Starts a call of `Shard.answer`. What it returns waits for the outcome, or raises BusyError."""


def ask(shards: Sequence[Send], *call: Any) -> list[Any]:
    """Every shard's answer, or else an error: never a part of the whole."""
    return _outcomes([send(*call) for send in shards])


def _outcomes(waiting: list[Callable[[], Any]]) -> list[Any]:
    outcomes = [wait() for wait in waiting]
    if errors := [each for each in outcomes if isinstance(each, CrosslensError)]:
        raise errors[0]
    return outcomes


class ShardedScope:
    def __init__(
        self, shards: Sequence[Send], within: Within, dimension: int, kept: dict[Kind, Statistics]
    ) -> None:
        """`kept` lasts from one query to the next."""
        self._shards, self._within, self._dimension = shards, within, dimension
        self.name = " ".join(within.names)
        self.newest_parts: tuple[int, ...] = ()
        self.size = 0
        self._kept = kept
        self._statistics: Statistics | None = None
        self._items: dict[int, int] = {}
        self._results: dict[int, Result] = {}
        self._vectors: dict[int, Vectors] = {}

    def statistics(self) -> Statistics:
        """The first shard's, which is a random sample of the whole."""
        if self._statistics is None:
            kept = self._kept.get(self._within.target, {})
            [new] = ask(self._shards[:1], "statistics", self._within, kept.get("mean"))
            self._statistics = self._kept[self._within.target] = kept if new is None else new
        return self._statistics

    def rank(self, vector: Vectors, count: int) -> Hits:
        replies: list[Ranked] = ask(self._shards, "rank", self._within, vector, count)
        self.newest_parts = tuple(reply.newest_part for reply in replies)
        self.size = sum(reply.size for reply in replies)
        hits = merged_hits([reply.hits for reply in replies])
        self._items.update(zip(hits.parts.tolist(), hits.items.tolist(), strict=True))
        certain = len(hits)
        for reply in replies:
            parts = reply.hits.parts.tolist()
            self._results.update(zip(parts, reply.results, strict=False))
            self._vectors.update(zip(parts, reply.vectors, strict=False))
            if not reply.hits.complete:  # What follows its last hit may lack some of its others.
                reach = np.flatnonzero(hits.parts == parts[-1]).item() + 1 if parts else 0
                certain = min(certain, reach)
        return hits[:certain]

    def pinned(self, parts: Integers, scores: Vectors) -> Hits:
        if all(part in self._items for part in parts.tolist()):  # As on every first page.
            items = np.array([self._items[part] for part in parts.tolist()])
            return merged_hits([Hits(parts, items, scores, complete=True)])
        return merged_hits(self._ask_owners("pinned", parts, lambda own: (parts[own], scores[own])))

    def vectors(self, parts: Integers) -> Vectors:
        lacking = np.array([part for part in parts.tolist() if part not in self._vectors], int)
        blocks = self._ask_owners("vectors", lacking, lambda own: (lacking[own],))
        by_shard = lacking[np.argsort(lacking % len(self._shards), kind="stable")].tolist()
        self._vectors.update(zip(by_shard, (row for each in blocks for row in each), strict=True))
        rows = [self._vectors[part] for part in parts.tolist()]
        return np.array(rows, np.float32).reshape(-1, self._dimension)

    def liked(self, result_id: str, with_thumbnails: bool) -> Subject | None:
        found = ask(self._shards, "liked", self._within, result_id, with_thumbnails)
        return next(filter(None, found), None)

    def exact_time(self, item: int, vector: Vectors, picture: bytes) -> float | None:
        [time] = self._ask_owners("exact_time", np.array([item]), lambda _: (item, vector, picture))
        return time

    def results(self, hits: Hits) -> list[Result]:
        lacking = hits[np.array([part not in self._results for part in hits.parts.tolist()], bool)]
        for found in self._ask_owners("results", lacking.parts, lambda own: (lacking[own],)):
            self._results |= found
        scored = zip(hits.parts.tolist(), hits.scores.tolist(), strict=True)
        return [
            self._results[part].model_copy(update={"score": score})
            for part, score in scored
            if part in self._results
        ]

    def _ask_owners(
        self, method: str, parts: Integers, arguments: Callable[[Any], tuple[Any, ...]]
    ) -> list[Any]:
        """`arguments` takes a mask of one shard's parts. The answers are in the shards' order."""
        owners, within = parts % len(self._shards), replace(self._within, filter=None)
        return _outcomes(
            [
                self._shards[owner](method, within, *arguments(owners == owner))
                for owner in np.unique(owners).tolist()
            ]
        )
