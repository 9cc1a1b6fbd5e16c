"""Every kind of query through each interface, beside its floor (see `query_floors.py`).

python -m benchmarks.queries DATA_FOLDER WORK_FOLDER

The floor, the Python call and the HTTP request take turns, so that drift cancels.
"""

import base64
import io
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image

from benchmarks.clients import Client, serving
from benchmarks.harness import (
    CROSSLENS,
    captions_of,
    large_photo,
    print_header,
    print_row,
    run_timed,
)
from benchmarks.measuring import encoded
from benchmarks.query_floors import Floors
from benchmarks.scale import large_collection
from crosslens import Collection
from crosslens.index.shelves import EXACT_LIMIT
from crosslens.models.arrays import Vectors
from crosslens.models.settings import DEFAULT_MODEL

ROUNDS, RUN = 5, 4
INPUTS = ROUNDS * RUN


@dataclass(frozen=True)
class Operation:
    name: str
    inputs: list[Any]
    """Taken in turn. Each filter is a new one, so that none is answered from a cache."""
    fields: Callable[[Any], dict[str, Any]]
    """Of a search or, with `limit`, of a listing."""
    floor: Callable[[Any], object]


def small_collection(data: Path, work: Path) -> Path:
    """1,000 photos with a caption each, made once, from cached vectors."""
    if (folder := work / "small").exists():
        return folder
    photos, source = data / "flickr8k/val", work / "small-source"
    pictures, texts = (encoded(photos)[kind] for kind in ("image", "text"))
    texts = texts.where(np.array([texts.pictures.tolist().index(each) for each in pictures.names]))
    for name in ("img_emb", "text_emb", "metadata"):
        (source / name).mkdir(parents=True)
    np.save(source / "img_emb/img_emb_0.npy", pictures.vectors)
    np.save(source / "text_emb/text_emb_0.npy", texts.vectors)
    table = pyarrow.table({"image_path": pictures.names, "caption": texts.names})
    pyarrow.parquet.write_table(table, source / "metadata/metadata_0.parquet")
    run_timed(*CROSSLENS, "index", source, folder, "--model", DEFAULT_MODEL, "--pictures", photos)
    return folder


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
    numbers, size = list(range(INPUTS)), collection.info().pictures

    def by_vector(name: str, fields: Callable[[int], Any], floor: Callable[[int], Any]) -> Any:
        return Operation(
            name, numbers, lambda n: {"vector": vectors[n].tolist()} | fields(n), floor
        )

    liked = collection.page(limit=INPUTS).items
    with collection.views.read() as (_, view):
        own = view.generation.backbone.read(view.shelves["image"].rows[:INPUTS])
    yield Operation(
        "Like", numbers, lambda n: {"like": liked[n].id}, lambda n: floors.search(own[n], 10)
    )
    for k in (10, 1000):
        yield by_vector(
            f"Vector, k = {k:,}",
            lambda _, k=k: {"k": k},
            lambda n, k=k: floors.search(vectors[n], k),
        )
    for depth in (10, 990, 9990):
        if depth < size:
            cursors = [
                collection.search(vector=each, k=depth).next_cursor for each in vectors.tolist()
            ]
            yield by_vector(
                f"The page after {depth:,} results",
                lambda n, cursors=cursors: {"cursor": cursors[n]},
                lambda n, depth=depth: floors.search(vectors[n], 10, depth),
            )
    for limit in (100, 1000):
        yield Operation(
            f"List {limit:,} items",
            [limit],
            lambda limit: {"limit": limit},
            lambda limit: floors.items(list(range(1, limit + 1))),
        )
    if size > EXACT_LIMIT:
        yield from (by_vector(*each) for each in filters(vectors, floors, size))


def filters(vectors: Vectors, floors: Floors, size: int) -> Iterator[tuple[str, Any, Any]]:
    """Where few pass, the floor finds and scores those. Where many do, it ignores the filter."""

    def among_few(name: str, count: int, field: str, wanted: Any, sql: str, values: Any) -> Any:
        return (
            f"Filter: {name}",
            lambda n: {"filter": {field: wanted(n)}},
            lambda n: (floors.passing(field, sql, *values(n)), floors.scan(vectors[n], count)),
        )

    def among_many(name: str, field: str, wanted: Any) -> Any:
        return (
            f"Filter: {name}",
            lambda n: {"filter": {field: wanted(n)}},
            lambda n: floors.search(vectors[n], 10),
        )

    yield among_many("range, 50%", "draw", lambda n: {"gte": n / 50, "lt": n / 50 + 0.5})
    yield among_many("range, 25%", "draw", lambda n: {"gte": n / 50, "lt": n / 50 + 0.25})
    yield among_many("`ne`, all but one", "file_name", lambda n: {"ne": f"{n:07}"})
    for share in (0.1, 0.01, 0.0001):
        yield among_few(
            f"range, {100 * share:g}%",
            round(share * size),
            "draw",
            lambda n, share=share: {"gte": n / 50, "lt": n / 50 + share},
            "value >= ? AND value < ?",
            lambda n, share=share: (n / 50, n / 50 + share),
        )
    yield among_few(
        "`prefix`, 1%",
        size // 100,
        "file_name",
        lambda n: {"prefix": f"{n:04}"},
        "value >= ? AND value < ?",
        lambda n: (f"{n:04}", f"{n + 1:04}"),
    )
    yield among_few(
        "`contains`, 0.3%",
        300,
        "file_name",
        lambda n: {"contains": str(123 + n)},
        "instr(value, ?)",
        lambda n: [str(123 + n)],
    )


def measure(operation: Operation, collection: Collection, client: Client) -> None:
    base = f"/v1/collections/{collection.name}"

    def in_python(fields: dict[str, Any]) -> object:
        return (collection.page if "limit" in fields else collection.search)(**fields)

    def over_http(fields: dict[str, Any]) -> object:
        if "limit" in fields:
            return client.ask(f"{base}/items?{urlencode(fields)}")
        return client.ask(f"{base}/search", fields)

    given = [operation.inputs[number % len(operation.inputs)] for number in range(INPUTS)]
    fields = list(map(operation.fields, given))
    ways = ((in_python, fields), (over_http, list(map(as_json, fields))), (operation.floor, given))
    times = np.empty((len(ways), INPUTS))
    for start in range(0, INPUTS, RUN):
        for way, (call, inputs) in enumerate(ways):
            for number in range(start, start + RUN):
                times[way, number] = seconds_of(call, inputs[number])
    python, http, floor = 1000 * np.median(times, axis=1)
    shown = (f"{each:.{1 if each > 3 else 2}f}" for each in (python, http, floor))
    print_row(operation.name, *shown, f"{python / floor:.2f}; {http / floor:.2f}")


def as_json(fields: dict[str, Any]) -> dict[str, Any]:
    files = {name: each for name, each in fields.items() if isinstance(each, bytes)}
    return fields | {name: base64.b64encode(each).decode() for name, each in files.items()}


def seconds_of(call: Callable[[Any], object], given: Any) -> float:
    started = time.perf_counter()
    call(given)
    return time.perf_counter() - started


def commands(small: Path, large: Path, photo: Path) -> None:
    """A search's floor is a program that only loads the model and encodes."""
    python = [sys.executable, "-Pc"]
    load = f"""import gc; gc.disable(); from crosslens.models import backbone, settings, weights
chosen = settings.load_settings(); found = weights.find_weights({DEFAULT_MODEL!r}, chosen.cache)
model = backbone.load_backbone(found.id, chosen)
"""
    text = f"{load}model.encode_text_query('a cat')"
    picture = f"{load}model.encode_picture_query(model.decode(open('{photo}', 'rb').read()).pixels)"
    print_header("Command", "Seconds", "Floor", "Ratio")
    for name, arguments, floor in (
        ("`--help`", ["--help"], "import argparse"),
        ("`info`", ["info", small], "import argparse, sqlite3; from pydantic import BaseModel"),
        (
            "`info`, 100,000",
            ["info", large],
            "import argparse, sqlite3; from pydantic import BaseModel",
        ),
        ("`search --text`", ["search", small, "--text", "a cat"], text),
        ("`search --text`, 100,000", ["search", large, "--text", "a cat"], text),
        ("`search --image`", ["search", small, "--image", photo], picture),
    ):
        both = [*CROSSLENS, *arguments], [*python, floor]
        ours, least = np.median([[seconds_of(run, each) for each in both] for _ in range(3)], 0)
        print_row(name, f"{ours:.2f}", f"{least:.2f}", f"{ours / least:.2f}")


def run(command: list[Any]) -> None:
    subprocess.run(command, check=True, capture_output=True)


def main(data: Path, work: Path) -> None:
    small, large = small_collection(data, work), large_collection(data, work)
    commands(small, large, min(data.glob("flickr8k/train/*.jpg")))
    captions = encoded(data / "flickr8k/val")["text"].vectors
    vectors = np.random.default_rng(0).permutation(captions)[:INPUTS]
    for folder in (small, large):
        with Collection(folder) as collection, serving(folder) as (_, port):
            collection.warm_up()
            floors, client = Floors(collection), Client(port)
            title = f"{collection.info().pictures:,} pictures, median ms"
            print_header(title, "Python", "HTTP", "Floor", "Ratio: Python; HTTP")
            for operation in encoded_queries(data, floors):
                if folder == small or operation.name in ("Text", "Picture", "Strokes"):
                    measure(operation, collection, client)
            for operation in searches(collection, vectors, floors):
                measure(operation, collection, client)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
