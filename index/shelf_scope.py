"""The scope of a query in one collection: a shelf, and the catalogue at the same moment."""

import json
from typing import Any

import numpy as np

from crosslens.index.catalogue import MODALITY, Connection, Kind, scalar
from crosslens.index.contents import fingerprint_of, thumbnails_of
from crosslens.index.filters import FieldTypes, Filter
from crosslens.index.items import LOOKS_OF_ITEM, metadata_of
from crosslens.index.query import Result
from crosslens.index.scopes import Hits, Statistics, Subject
from crosslens.index.shelves import EXACT_LIMIT, Ranking, Selection
from crosslens.index.vectors import Integers
from crosslens.index.views import View
from crosslens.models.arrays import Vectors

_REMEMBERED_FILTERS = 16
_FRAMES_OF_A_LIKED_VIDEO = 16
_MOMENTS_LOOKED_AROUND = 8


class ShelfScope:
    def __init__(
        self,
        db: Connection,
        view: View,
        kind: Kind,
        conditions: dict[str, Any] | None,
        fields: FieldTypes | None = None,
    ) -> None:
        self._db, self._generation, self._shelf = db, view.generation, view.shelves[kind]
        self.name, self.newest_parts = view.name, (self._shelf.last_part,)
        self.size = self._shelf.everything.count
        self._filter = Filter(db, conditions, fields) if conditions else None
        self._selection = self._first_selection()

    def statistics(self) -> Statistics:
        arrays = self._shelf.index.arrays if self._shelf.index else {}
        return {name: arrays[name] for name in ("mean", "damping") if name in arrays}

    def rank(self, vector: Vectors, count: int) -> Hits:
        """Few items pass: score them all. Many do: sift the best, or else search among them."""
        shelf = self._shelf
        if not self._selection:
            assert self._filter
            best = self._hits(shelf.rank(vector, 4 * count, shelf.everything))
            if len(best := best[np.isin(best.items, self._filter.among(best.items))]) >= count:
                return best
            self._selection = self._remembered(shelf.of_items(self._filter.items(), exact=False))
        return self._hits(shelf.rank(vector, count, self._selection))

    def pinned(self, parts: Integers, scores: Vectors) -> Hits:
        positions, present = self._shelf.find(parts)
        return self._hits(Ranking(positions, scores[present], complete=True))

    def vectors(self, parts: Integers) -> Vectors:
        """Zeros for a part that has gone, as one can between two calls to a shard."""
        positions, present = self._shelf.find(parts)
        vectors = np.zeros((len(parts), self._generation.backbone.dimension), np.float32)
        vectors[present] = self._generation.backbone.read(self._shelf.rows[positions])
        return vectors

    def liked(self, result_id: str, with_thumbnails: bool) -> Subject | None:
        item_id, _, position = result_id.rpartition("#")
        found = self._parts("(position = 0 OR kind = 'video')", result_id) or self._parts(
            "kind = 'text' AND CAST(position AS TEXT) = ?", item_id, position
        )
        if not found:
            return None
        kind = found[0][0]
        parts, rows = np.array([each[1:] for each in found if each[0] == kind]).T
        step = -(-len(parts) // _FRAMES_OF_A_LIKED_VIDEO)
        thumbnails = thumbnails_of(self._db, parts[::step].tolist()) if with_thumbnails else ()
        vectors = self._generation.backbone.read(rows[::step])
        return Subject(MODALITY[kind], vectors, thumbnails, tuple(parts.tolist()))

    def exact_time(self, item: int, vector: Vectors, picture: bytes) -> float | None:
        from crosslens.index.exact_times import is_lookalike, time_of_frame  # Slow to import.

        own = self._shelf.of_items(np.array([item]), exact=True)
        parts = self._hits(self._shelf.rank(vector, _MOMENTS_LOOKED_AROUND, own)).parts.tolist()
        if not parts or not is_lookalike(picture, *thumbnails_of(self._db, parts[:1])):
            return None
        times = [scalar(self._db, "SELECT time FROM parts WHERE id = ?", part) for part in parts]
        return time_of_frame(picture, fingerprint_of(self._db, item), times)

    def results(self, hits: Hits) -> list[Result]:
        rows = self._db.execute(
            f"""SELECT source_metadata, user_metadata, wanted.key, items.id, number, text,
                parts.position, parts.time, {LOOKS_OF_ITEM}
            FROM json_each(?) AS wanted CROSS JOIN parts ON parts.id = wanted.value
            JOIN items ON number = parts.item JOIN contents ON contents.id = parts.content
            ORDER BY wanted.key""",
            [json.dumps(hits.parts.tolist())],
        ).fetchall()
        scores, results = hits.scores.tolist(), []
        for row, metadata in zip(rows, metadata_of(rows), strict=True):
            place, item_id, number, text, position, time, version, kind = row[2:]
            is_caption = text is not None and kind is not None
            results.append(
                Result(
                    id=f"{item_id}#{position}" if is_caption else item_id,
                    score=scores[place],
                    number=number,
                    metadata=metadata,
                    picture_version=version,
                    is_video=kind == "video",
                    text=text,
                    time=time,
                    item=item_id if is_caption else None,
                )
            )
        return results

    def _hits(self, ranking: Ranking) -> Hits:
        shelf, positions = self._shelf, ranking.positions
        return Hits(
            shelf.parts[positions], shelf.items[positions], ranking.scores, ranking.complete
        )

    def _first_selection(self) -> Selection | None:
        """None if too many items pass for exact search."""
        if not self._filter:
            return self._shelf.everything
        if selection := self._shelf.selections.get(self._filter.key):
            return selection
        if self._filter.surely_passes(EXACT_LIMIT + 1):
            return None
        items = self._filter.items(EXACT_LIMIT + 1)
        if len(items) <= EXACT_LIMIT:
            return self._remembered(self._shelf.of_items(items, exact=True))
        if _distinct(items) > EXACT_LIMIT:
            return None
        items = self._filter.items()  # One is listed for each element of a list that passes.
        return self._remembered(self._shelf.of_items(items, _distinct(items) <= EXACT_LIMIT))

    def _remembered(self, selection: Selection) -> Selection:
        assert self._filter
        if len(self._shelf.selections) >= _REMEMBERED_FILTERS:
            self._shelf.selections.clear()
        return self._shelf.selections.setdefault(self._filter.key, selection)

    def _parts(self, condition: str, item_id: str, *more: str) -> list[tuple[Kind, int, int]]:
        return self._db.execute(
            f"""SELECT kind, parts.id, row FROM items JOIN parts ON item = number
            JOIN vectors USING (content) WHERE items.id = ? AND store = ? AND {condition}
            ORDER BY kind = 'text', position""",
            [item_id, self._generation.store, *more],
        ).fetchall()


def _distinct(items: Integers) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(items))))  # np.unique hashes, which is slower.
