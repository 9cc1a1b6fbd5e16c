"""A data set's pictures and captions as a real, temporary collection, for measuring on."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue, Connection, Kind
from crosslens.index.contents import Content
from crosslens.index.creating import create_catalogue
from crosslens.index.entries import Entry
from crosslens.index.index_updates import update_indexes
from crosslens.index.query import Query
from crosslens.index.query_vectors import EncodedQuery
from crosslens.index.search import first_page
from crosslens.index.shelf_scope import ShelfScope
from crosslens.index.shelves import Mask
from crosslens.index.vectors import Integers, VectorFile
from crosslens.index.views import View, Views
from crosslens.index.writer import Writer, writing
from crosslens.models.arrays import Modality, Vectors
from crosslens.models.examples import Dataset, Examples
from crosslens.models.model import Model

_SPLITS = ("seen", "unseen")


@dataclass(frozen=True)
class Gallery:
    db: Connection
    view: View
    model: Model
    seen: set[str]

    def in_split(self, examples: Examples, split: str) -> Mask:
        is_seen = np.isin(examples.classes, list(self.seen))
        return is_seen == (split == "seen") if split in _SPLITS else np.ones_like(is_seen)

    def ranked(
        self,
        modality: Modality,
        target: Kind,
        vector: Vectors,
        split: str,
        k: int,
        thumbnail: bytes | None = None,
        **more: Any,
    ) -> Integers:
        """Row numbers in the data set's `target` examples, best first."""
        wanted = {"split": split} if split in _SPLITS else None
        # Unchecked, since the query is encoded already and k may be the whole gallery.
        fields = {modality: "", "target": target, "k": k, "filter": wanted, **more}
        query = Query.model_construct(**fields)
        encoded = EncodedQuery({modality: vector}, thumbnails=[thumbnail])
        scope = ShelfScope(self.db, self.view, target, wanted)
        page, _ = first_page(scope, self.model, query, encoded, encoded.subject())
        return self.view.shelves[target].find(page.parts[:k])[0]


class _Widened(VectorFile):
    """The same numbers, widened once: thousands of queries each read the whole gallery."""

    @cached_property
    def _whole(self) -> Vectors:
        return super().read(np.arange(self.rows))

    def read(self, rows: Integers) -> Vectors:
        is_run = len(rows) and (rows[1:] - rows[:-1] == 1).all()
        return self._whole[rows[0] : rows[-1] + 1] if is_run else self._whole[rows]


@contextmanager
def temporary_gallery(
    model: Model, dataset: Dataset, seen: set[str] | None = None
) -> Iterator[Gallery]:
    seen = seen or set()
    with tempfile.TemporaryDirectory(prefix="crosslens-") as folder:
        create_catalogue(Path(folder), model)
        with closing(Catalogue(Path(folder))) as catalogue:
            with writing(catalogue, model) as writer:
                for kind in ("image", "text"):
                    if kind in dataset:
                        _store(writer, kind, dataset[kind], seen)
            views = Views(catalogue)
            update_indexes(catalogue, views, lambda: model, tolerance=0)
            with views.read() as (db, view):
                stored = view.generation.gallery
                vectors = _Widened(stored.path, stored.dimension, stored.rows)
                shelves = {k: replace(each, vectors=vectors) for k, each in view.shelves.items()}
                yield Gallery(db, replace(view, shelves=shelves), model, seen)


def _store(writer: Writer, kind: Kind, examples: Examples, seen: set[str]) -> None:
    for row, label in enumerate(examples.classes):
        name, split = f"{kind} {row}", _SPLITS[label not in seen]
        vector, thumbnail = examples.vectors[row], examples.thumbnails[row]
        content = Content(kind, name.encode(), thumbnail=thumbnail, vector=vector)
        writer.store(name, Entry(Record(name), [content], {"split": split}), None, user_metadata={})
