"""A shelf holds the parts of one kind, as of one moment, and ranks them for a query.

It never changes, so searches need no lock. A FAISS index covers its first parts; those added
since are scored exactly, and those removed since are masked. Every score that leaves a shelf is
exact: FAISS only proposes candidates.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from crosslens.index.index_descriptions import IndexDescription
from crosslens.index.index_files import LoadedIndex
from crosslens.index.vectors import Integers, VectorFile, faiss_on_this_thread
from crosslens.models.arrays import Vectors

Mask = NDArray[np.bool_]

EXACT_LIMIT = 20_000
"""Up to this many vectors, or items that pass a filter, search is exact."""

_ROUNDING = 1e-5


@dataclass(frozen=True)
class Ranking:
    """Positions on a shelf, best first, ties by age."""

    positions: Integers
    scores: Vectors
    complete: bool
    """Nothing lies beyond it."""

    def where(self, keep: Mask) -> "Ranking":
        return Ranking(self.positions[keep], self.scores[keep], self.complete)


class Selection:
    """The parts of a shelf that a query may return."""

    def __init__(self, shelf: "Shelf", mask: Mask, exact: bool = False) -> None:
        self.mask, self.exact = mask, exact
        self.count = int(np.count_nonzero(mask))
        self.unindexed = shelf.indexed + np.flatnonzero(mask[shelf.indexed :])
        self._indexed = mask[: shelf.indexed]
        self._index = shelf.index

    @cached_property
    def positions(self) -> Integers:
        return np.flatnonzero(self.mask)

    @cached_property
    def selector(self) -> Any:
        if self._indexed.all():
            return None
        return faiss.IDSelectorBitmap(np.packbits(self._indexed, bitorder="little"))

    @cached_property
    def count_by_list(self) -> Integers:
        assert self._index
        return self._index.count_by_list(self._indexed)


@dataclass(frozen=True)
class Shelf:
    vectors: VectorFile
    parts: Integers
    """Ascending."""
    rows: Integers
    items: Integers
    alive: Mask
    last_part: int
    last_removal: int
    """How far it has read the catalogue's parts, and its log of removed ones."""
    description: IndexDescription | None = None
    index: LoadedIndex | None = None
    """None with a description means that the file is damaged or missing."""
    selections: dict[str, Selection] = field(default_factory=dict, init=False)
    """Recent filters' selections."""

    @property
    def indexed(self) -> int:
        return self.index.faiss_index.ntotal if self.index else 0

    @cached_property
    def everything(self) -> Selection:
        return Selection(self, self.alive)

    def find(self, parts: Integers) -> tuple[Integers, Mask]:
        """The positions of those parts that are here and alive, and which of them those are."""
        if not len(self.parts):
            return self.parts, np.zeros(len(parts), bool)
        places = np.searchsorted(self.parts, parts).clip(max=len(self.parts) - 1)
        present = (self.parts[places] == parts) & self.alive[places]
        return places[present], present

    def of_items(self, items: Integers, exact: bool) -> Selection:
        wanted = np.zeros(int(items.max(initial=0)) + 2, bool)
        wanted[items] = True
        return Selection(self, wanted.take(self.items, mode="clip") & self.alive, exact)

    def rank(self, query: Vectors, count: int, selection: Selection) -> Ranking:
        """The best parts of the selection. It may give fewer than `count`: then ask for more."""
        if selection.exact or not self.index or 8 * count >= selection.count:
            ranking = self._best(query, selection.positions, count)
            complete = len(ranking.positions) == selection.count
            return Ranking(ranking.positions, ranking.scores, complete)
        assert self.description
        if self.description.method == "ivf":
            found = self._from_lists(query, count, selection)
            return self._best(query, np.concatenate([found, selection.unindexed]), count)
        options = faiss.SearchParameters(sel=selection.selector)
        [scores], [found] = _search(self.index.faiss_index, query, count + 8, options)
        ranking = self._best(query, np.concatenate([found[found >= 0], selection.unindexed]), count)
        # FAISS cuts among equal scores at random, so only what lies above its cut is certain.
        return ranking.where(ranking.scores > scores[-1] + _ROUNDING)

    def _from_lists(self, query: Vectors, count: int, selection: Selection) -> Integers:
        assert self.index and self.description
        index, beyond_tuning = self.index.faiss_index, max(count / 11, 1)
        lists = min(int(self.description.lists_searched * beyond_tuning**0.25), index.nlist)
        depth = self.description.rescored * beyond_tuning**0.7
        if selection.selector is not None:
            # Scan as many passing parts as an unfiltered query would, however far off they lie,
            # and more where the nearest lists are shut out, since far lists rank less sharply.
            _, [nearest] = _search(index.quantizer, query, index.nlist)
            passed = selection.count_by_list[nearest].cumsum()
            usual = self.index.list_sizes[nearest[:lists]].sum().clip(1)
            shut_out = 1 - passed[lists - 1] / usual
            needed = min(usual * (1 + 8 * shut_out**2), passed[-1])
            lists, depth = (
                max(lists, int(np.searchsorted(passed, needed)) + 1),
                depth * (1 + shut_out),
            )
        options = faiss.SearchParametersIVF(nprobe=lists, sel=selection.selector)
        _, [found] = _search(index, query, max(int(depth), 2 * count), options)
        return found[found >= 0]

    def _best(self, query: Vectors, positions: Integers, count: int) -> Ranking:
        scores = self.vectors.scores(self.rows[positions], query)
        if len(scores) > count:
            keep = scores >= np.partition(scores, -count)[-count]
            positions, scores = positions[keep], scores[keep]
        order = np.lexsort((positions, -scores))[:count]
        return Ranking(positions[order], scores[order], complete=False)


def _search(index: Any, query: Vectors, count: int, options: Any = None) -> Any:
    with faiss_on_this_thread():
        return index.search(query[None], count, params=options)
