"""The operations that `queries.py` times, each with its floor."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.harness import captions_of, large_photo
from benchmarks.query_floors import Floors
from benchmarks.scale import PARTITION
from crosslens import Collection
from crosslens.index.query import MAX_K
from crosslens.models.arrays import Vectors

INPUTS = 20
_NUMBERS = list(range(INPUTS))


@dataclass(frozen=True)
class Operation:
    name: str
    inputs: list[Any]
    """Taken in turn. Each filter is a new one, so that none is answered from a cache."""
    fields: Callable[[Any], dict[str, Any]]
    """Of a search or, with `limit`, of a listing."""
    floor: Callable[[Any], object]


def encoded_queries(data: Path, floors: Floors) -> Iterator[Operation]:
    texts = captions_of(data / "flickr8k/val")
    long_texts = [" ".join(texts[start : start + 500])[:20_000] for start in range(INPUTS)]
    photos = [each.read_bytes() for each in sorted(data.glob("flickr8k/train/*.jpg"))[:INPUTS]]
    Image.open(io.BytesIO(photos[0])).resize((16, 16)).save(icon := io.BytesIO(), "PNG")
    drawn = [each.read_bytes() for each in sorted(data.glob("sketchy/unseen/sketch/*/*"))[::25]]
    doodles = [
        json.loads(each.read_text().partition("\n")[0])["drawing"]
        for each in sorted(data.glob("quickdraw/*.ndjson"))[:INPUTS]
    ]
    for name, field, inputs, floor in (
        ("Text", "text", texts, floors.text),
        ("Text of 20,000 characters", "text", long_texts, floors.text),
        ("Picture", "image", photos, floors.picture),
        ("Icon of 16 x 16", "image", [icon.getvalue()], floors.picture),
        ("12-megapixel JPEG", "image", [large_photo("JPEG")], floors.picture),
        ("12-megapixel HEIC", "image", [large_photo("HEIF")], floors.picture),
        ("Strokes", "sketch", doodles, floors.strokes),
        ("Picture of a sketch", "sketch", drawn, floors.picture),
    ):
        yield Operation(name, inputs, lambda each, field=field: {field: each}, floor)
    yield Operation(
        "Picture and text",
        photos,
        lambda photo: {"image": photo, "text": texts[0]},
        lambda photo: (floors.picture(photo), floors.text(texts[0])),
    )
    yield Operation(
        "Picture to text", photos, lambda photo: {"image": photo, "target": "text"}, floors.picture
    )


def searches(collection: Collection, vectors: Vectors, floors: Floors) -> Iterator[Operation]:
    """With no encoder to hide behind."""
    size, asked = collection.info().pictures, [{"vector": each} for each in vectors.tolist()]

    def first_page(name: str, k: int, **more: Any) -> Operation:
        fields = {"k": k, **more}
        return Operation(
            name, _NUMBERS, lambda n: asked[n] | fields, lambda n: floors.search(vectors[n], k)
        )

    def later_page(depth: int) -> Operation:
        pages = [each | {"cursor": cursor_after(collection, each, depth)} for each in asked]
        return Operation(
            f"The page after {depth:,} results",
            _NUMBERS,
            pages.__getitem__,
            lambda n: floors.search(vectors[n], 10, depth),
        )

    liked, own = collection.page(limit=INPUTS).items, floors.vectors(INPUTS)
    yield Operation(
        "Like", _NUMBERS, lambda n: {"like": liked[n].id}, lambda n: floors.search(own[n], 10)
    )
    yield first_page("Vector", 10)
    yield first_page("Vector, k = 40, collapsed", 40, collapse=True)
    yield first_page("Vector, k = 1,000", 1000)
    yield from (later_page(depth) for depth in (10, 1000, 10_000) if depth < size)
    last = asked[0] | {"cursor": cursor_after(collection, asked[0], size - 10)}
    yield Operation("The last page", [last], dict, lambda _: floors.scan(vectors[0], size))
    yield Operation(
        "List 1,000 items", [{"limit": 1000}], dict, lambda _: floors.items([*range(1, 1001)])
    )


def cursor_after(collection: Collection, fields: dict[str, Any], depth: int) -> str | None:
    cursor = None
    for shown in range(0, depth, MAX_K):
        cursor = collection.search(**fields, k=min(depth - shown, MAX_K), cursor=cursor).next_cursor
    return cursor


def filtered(vectors: Vectors, floors: Floors) -> Iterator[Operation]:
    """On the fields of `scale.py`'s collection."""

    def operation(name: str, field: str, wanted: Callable[[int], Any], floor: Any) -> Operation:
        def fields(n: int) -> dict[str, Any]:
            return {"vector": vectors[n].tolist(), "filter": {field: wanted(n)}}

        return Operation(f"Filter: {name}", _NUMBERS, fields, floor)

    def many(name: str, field: str, wanted: Callable[[int], Any]) -> Operation:
        """The floor ignores the filter."""
        return operation(name, field, wanted, lambda n: floors.search(vectors[n], 10))

    def few(name: str, count: int, field: str, wanted: Callable[[int], Any], sql: str) -> Operation:
        """The floor finds the items that pass, and scores as many."""

        def floor(n: int) -> None:
            floors.passing(field, sql, *wanted(n).values())
            floors.scan(vectors[n], count)

        return operation(f"{name}, {100 * count / PARTITION:g}%", field, wanted, floor)

    def span(share: float) -> Callable[[int], Any]:
        return lambda n: {"gte": n / 50, "lt": n / 50 + share}

    yield many("`ne`, all but one", "file_name", lambda n: {"ne": f"{n:07}"})
    for share in (0.5, 0.25):
        yield many(f"range, {share:.0%}", "draw", span(share))
    between = "value >= ? AND value < ?"
    for count in (10_000, 1000, 10):
        yield few("range", count, "draw", span(count / PARTITION), between)
    starts_with = "value >= ?2 AND value < ?2 || 'z'"
    yield few("`prefix`", 1000, "file_name", lambda n: {"prefix": f"{n:04}"}, starts_with)
    yield few(
        "`contains`", 300, "file_name", lambda n: {"contains": f"{123 + n}"}, "instr(value, ?)"
    )
