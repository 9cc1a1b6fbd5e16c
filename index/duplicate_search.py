"""Find duplicates: the index proposes each item's nearest neighbours, and pixels decide.

No score says what is near enough, since that differs between models. A walk down the neighbours
goes on for as long as it finds copies, and gives up after some that are not.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, filterfalse, islice

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from crosslens.corpus.fingerprints import PER_SECOND, slot_at
from crosslens.index.catalogue import Connection, Kind, scalar
from crosslens.index.contents import fingerprint_of, thumbnails_of
from crosslens.index.duplicates import Duplicates, Overlap, PictureGroup, Stretch, VideoGroup
from crosslens.index.entries import Progress
from crosslens.index.same_footage import Footage, Match, compare_footage
from crosslens.index.same_picture import Thumbnail, Verdict, compare_pictures, roughly_aligned
from crosslens.index.shelves import Selection
from crosslens.index.views import View, Views
from crosslens.models.model import Model

_PICTURE_PATIENCE = {Verdict.UNRELATED: 12, Verdict.LOOKALIKE: 20}
_VIDEO_PATIENCE = {Verdict.UNRELATED: 60, Verdict.LOOKALIKE: 20}
"""Shared among a video's moments, since each is another chance to find the same copy."""
_ALWAYS_COMPARED = 3
"""Other neighbours' thumbnails must be alike first, which those of a moving camera may not be."""
_FIRST_ASKED = 32
_LARGE_GROUP = 32
_OVERLAPS_A_MOMENT = 8
_NEIGHBOURS_A_MOMENT = 256


def find_duplicates(views: Views, model: Model, progress: Progress) -> Duplicates:
    # The products are small: BLAS's other threads would gain nothing, and spin on every core.
    with threadpool_limits(1, "blas"), views.read() as (db, view):
        view.generation.check_is_of(model)
        pictures, videos = _Pictures(db, view, model), _Videos(db, view, model)
        total, done = len(pictures.distinct) + len(videos.distinct), count(1)
        for finder in (pictures, videos):
            for item in finder.distinct:
                finder.visit(item)
                progress(next(done), total)
        return Duplicates(
            pictures=[PictureGroup(ids=ids) for ids, _ in pictures.named_groups()],
            videos=[
                VideoGroup(ids=ids, overlaps=videos.overlaps(group))
                for ids, group in videos.named_groups()
            ],
            not_compared=pictures.not_compared,
        )


class _Finder:
    """Items of one kind, by number. Of files with the same bytes, only the first is searched."""

    def __init__(self, db: Connection, view: View, model: Model, kind: Kind) -> None:
        self._db, self._view, self._model, self._shelf = db, view, model, view.shelves[kind]
        alive = np.flatnonzero(self._shelf.alive)
        items, starts = np.unique(self._shelf.items[alive], return_index=True)
        _, firsts, same_as = np.unique(
            self._shelf.rows[alive[starts]], return_index=True, return_inverse=True
        )
        self.distinct: dict[int, int] = dict(
            sorted(zip(items[firsts].tolist(), alive[starts[firsts]].tolist(), strict=True))
        )
        """Each with the position of its first part on the shelf."""
        self._searched = self._shelf.of_items(items[firsts], exact=False)
        self._thumbnail = lru_cache(512)(self._read_thumbnail)
        self._groups = DisjointSet(items.tolist())
        pairs = np.column_stack([items[firsts[same_as]], items])
        self._twins: list[list[int]] = pairs[pairs[:, 0] != items].tolist()
        for first, twin in self._twins:
            self._groups.merge(first, twin)

    def named_groups(self) -> list[tuple[list[str], set[int]]]:
        groups = (group for group in self._groups.subsets() if len(group) > 1)
        return sorted((sorted(map(self._id, group)), group) for group in groups)

    def _id(self, item: int) -> str:
        return scalar(self._db, "SELECT id FROM items WHERE number = ?", item)

    def _thumbnails(self, position: int) -> list[bytes | None]:
        return thumbnails_of(self._db, [int(self._shelf.parts[position])])

    def _read_thumbnail(self, position: int) -> Thumbnail | None:
        [jpeg] = self._thumbnails(position)
        return Thumbnail(jpeg) if jpeg else None

    def _neighbours(self, position: int, among: Selection) -> Iterator[tuple[int, int]]:
        """The position and item of each part, nearest first, for as long as more are wanted."""
        vectors = self._view.generation.backbone.read(self._shelf.rows[[position]])
        thumbnails = self._thumbnails(position) if self._model.reads_thumbnails else ()
        [query] = self._model.query("image", "image", vectors, thumbnails)
        asked, given = _FIRST_ASKED, set[int]()
        while True:
            ranking = self._shelf.rank(query, asked, among)
            for found in ranking.positions.tolist():
                if found not in given:
                    given.add(found)
                    yield found, int(self._shelf.items[found])
            if ranking.complete:
                return
            asked *= 4


class _Pictures(_Finder):
    def __init__(self, db: Connection, view: View, model: Model) -> None:
        super().__init__(db, view, model, "image")
        self.not_compared = 0
        self._passed: set[int] = set()
        """Copies that a long walk found. Their own walks would only go through each other again."""

    def visit(self, item: int) -> None:
        own = self._thumbnail(self.distinct[item])
        self.not_compared += own is None
        if not (own and own.outline) or item in self._passed:
            return
        misses, unrelated_groups, copies = Counter[Verdict](), set(), []
        for position, other in self._neighbours(self.distinct[item], self._searched):
            if self._groups[other] in unrelated_groups:
                continue
            verdict = Verdict.COPY
            if not self._groups.connected(item, other):
                verdict = compare_pictures(own, self._thumbnail(position))
            if verdict is Verdict.COPY:
                self._groups.merge(item, other)
                copies.append(other)
                continue
            if verdict is Verdict.UNRELATED:
                unrelated_groups.add(self._groups[other])
            misses[verdict] += 1
            if misses[verdict] == _PICTURE_PATIENCE[verdict]:
                break
        if len(copies) > _LARGE_GROUP:
            self._passed.update(copies)


class _Videos(_Finder):
    def __init__(self, db: Connection, view: View, model: Model) -> None:
        super().__init__(db, view, model, "video")
        self._footage = lru_cache(32)(self._read_footage)
        self._compared = lru_cache(50_000)(self._compare)
        self._matches: dict[int, dict[int, list[Match]]] = defaultdict(lambda: defaultdict(list))
        """By the earlier item, then the later."""
        for first, twin in self._twins:
            whole = range(self._footage(first).length)
            self._matches[first][twin].append(Match(whole, whole))

    def visit(self, item: int) -> None:
        own = self._searched.mask & (self._shelf.items == item)
        others = Selection(self._shelf, self._searched.mask & ~own)
        positions = np.flatnonzero(own).tolist()
        patience = {
            verdict: max(misses // len(positions), _ALWAYS_COMPARED)
            for verdict, misses in _VIDEO_PATIENCE.items()
        }
        for position in positions:
            thumbnail = self._thumbnail(position)
            if thumbnail and thumbnail.outline:
                self._walk(item, position, others, patience)

    def overlaps(self, group: set[int]) -> list[Overlap]:
        def stretch(item: int, slots: range) -> Stretch:
            start, end = slots.start / PER_SECOND, slots.stop / PER_SECOND
            return Stretch(id=self._id(item), start=start, end=end)

        return [
            Overlap(first=stretch(first, match.first), second=stretch(second, match.second))
            for first in sorted(group)
            for second, matches in sorted(self._matches[first].items())
            for match in sorted(matches, key=lambda each: each.first.start)
        ]

    def _walk(
        self, item: int, position: int, others: Selection, patience: dict[Verdict, int]
    ) -> None:
        verdicts, tried = Counter[Verdict](), set()
        for theirs, other in islice(self._neighbours(position, others), _NEIGHBOURS_A_MOMENT):
            has_enough = verdicts[Verdict.COPY] >= _OVERLAPS_A_MOMENT
            if other in tried or (has_enough and self._groups.connected(item, other)):
                continue
            tried.add(other)
            verdict = Verdict.UNRELATED
            is_near = verdicts[Verdict.UNRELATED] < _ALWAYS_COMPARED
            if is_near or roughly_aligned(self._thumbnail(position), self._thumbnail(theirs)):
                verdict = self._compared(*sorted([(item, position), (other, theirs)]))
            verdicts[verdict] += 1
            if verdicts[verdict] == patience.get(verdict):
                return

    def _compare(self, one: tuple[int, int], other: tuple[int, int]) -> Verdict:
        """Compare two videos around a moment of each, unless those are known to overlap."""
        (first, at), (second, near) = ((item, self._slot(at)) for item, at in (one, other))
        known = self._matches[first].get(second, [])
        if any(at in match.first and near in match.second for match in known):
            return Verdict.COPY
        found = compare_footage(self._footage(first), at, self._footage(second), near)
        if isinstance(found, Verdict):
            return found
        if not any(match.outdoes(found) for match in known):
            self._matches[first][second] = [*filterfalse(found.outdoes, known), found]
        self._groups.merge(first, second)
        return Verdict.COPY

    def _slot(self, position: int) -> int:
        select = "SELECT time FROM parts WHERE id = ?"
        return slot_at(scalar(self._db, select, int(self._shelf.parts[position])))

    def _read_footage(self, item: int) -> Footage:
        return Footage(fingerprint_of(self._db, item))
