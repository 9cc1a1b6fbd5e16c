"""The least that a query could cost: the libraries' bare calls, with none of crosslens' checks."""

import io
import json
import sqlite3
from functools import cache

import faiss
import numpy as np
from PIL import Image, ImageDraw

from crosslens import Collection
from crosslens.index.vectors import faiss_on_this_thread
from crosslens.models.arrays import Vectors

_ITEMS = """SELECT id, source_metadata FROM items
    WHERE number IN (SELECT value FROM json_each(?))"""


class Floors:
    def __init__(self, collection: Collection) -> None:
        self.backbone = collection.model.backbone
        self._db = sqlite3.connect(collection.catalogue.folder / "catalogue.sqlite")
        self._db.execute("PRAGMA mmap_size = 2000000000")
        with collection.views.read() as (_, view):
            self._shelf = view.shelves["image"]
        self._flat = cache(self._flat_index)

    def text(self, text: str) -> None:
        self.backbone.encode_text_query(text[:400])  # The model reads no further.

    def picture(self, file: bytes) -> None:
        """A JPEG is decoded at the smallest scale that covers the encoder's input."""
        picture = Image.open(io.BytesIO(file))
        picture.draft("RGB", (self.backbone.resize.width, self.backbone.resize.height))
        picture = picture.convert("RGB").reduce(max(min(picture.size) // 448, 1))
        self.backbone.encode_picture_query(picture)

    def strokes(self, strokes: list[list[list[int]]]) -> None:
        canvas = Image.new("RGB", (256, 256), "white")
        for xs, ys in strokes:
            ImageDraw.Draw(canvas).line(list(zip(xs, ys, strict=True)), "black", 3)
        self.backbone.encode_picture_query(canvas)

    def search(self, query: Vectors, k: int, skipped: int = 0) -> None:
        """The collection's own index as it was tuned, with no rescoring; then k items."""
        tuned, count = self._shelf.description, skipped + k
        options = faiss.SearchParametersIVF(nprobe=tuned.lists_searched)
        with faiss_on_this_thread():
            _, [found] = self._shelf.index.faiss_index.search(
                query[None], max(count, tuned.rescored), params=options if tuned.rescored else None
            )
        self.items(self._shelf.items[found[skipped:count]].tolist())

    def scan(self, query: Vectors, count: int) -> None:
        """Exact search of so many vectors, which lie side by side; then ten items."""
        with faiss_on_this_thread():
            _, [found] = self._flat(count).search(query[None], 10)
        self.items(self._shelf.items[found].tolist())

    def passing(self, field: str, condition: str, *values: object) -> None:
        select = f"""SELECT group_concat(item) FROM fields
            WHERE field = (SELECT id FROM field_names WHERE name = ?) AND {condition}"""
        self._db.execute(select, [field, *values]).fetchone()

    def vectors(self, count: int) -> Vectors:
        return self._shelf.vectors.read(self._shelf.rows[:count])

    def items(self, numbers: list[int]) -> None:
        for _, metadata in self._db.execute(_ITEMS, [json.dumps(numbers)]):
            json.loads(metadata)

    def _flat_index(self, count: int) -> faiss.Index:
        vectors = self._shelf.vectors
        index = faiss.index_factory(vectors.dimension, "SQfp16", faiss.METRIC_INNER_PRODUCT)
        for block in vectors.blocks(np.arange(count)):
            index.add(block)
        return index
