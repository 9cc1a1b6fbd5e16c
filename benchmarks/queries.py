"""Every kind of query through each interface, beside its floor (see `query_floors.py`).

python -m benchmarks.queries DATA_FOLDER WORK_FOLDER

The floor, the Python call and the HTTP request take turns, so that drift cancels.
"""

import base64
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pyarrow
import pyarrow.parquet

from benchmarks.clients import Client, serving
from benchmarks.harness import (
    CROSSLENS,
    print_header,
    print_row,
    run_timed,
)
from benchmarks.measuring import encoded
from benchmarks.query_floors import Floors
from benchmarks.query_kinds import INPUTS, Operation, encoded_queries, filtered, searches
from benchmarks.scale import large_collection
from crosslens import Collection
from crosslens.models.settings import DEFAULT_MODEL

RUN = 4
"""Calls in a row of each, since an encoder's threads spin for a while after their last."""

# The floor of `crosslens search`: a program that only loads the backbone and encodes.
_LOAD = """
import gc; gc.disable()
import numpy, threading
from crosslens.models import backbone, settings, weights
chosen = settings.load_settings()
found = weights.find_weights(settings.DEFAULT_MODEL, chosen.cache)
model = backbone.load_backbone(found.id, chosen)
"""
_ENCODE_TEXT = """
tokens = numpy.zeros(model.text_length, "int64")
threading.Thread(target=model.text_tower.encode_query, args=[tokens]).start()
model.encode_text_query("a cat")
"""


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
    reading = f"""import argparse, sqlite3
sqlite3.connect("{small}/catalogue.sqlite").execute("SELECT count(*) FROM parts")"""
    picture = f"model.encode_picture_query(model.decode(open('{photo}', 'rb').read()).pixels)"
    print_header("Command", "Seconds", "Floor", "Ratio")
    for name, arguments, floor in (
        ("`--help`", ["--help"], "import argparse"),
        ("`info`", ["info", small], reading),
        ("`info`, 100,000 pictures", ["info", large], reading),
        ("`search --text`", ["search", small, "--text", "a cat"], _LOAD + _ENCODE_TEXT),
        ("The same, 100,000 pictures", ["search", large, "--text", "a cat"], _LOAD + _ENCODE_TEXT),
        ("`search --image`", ["search", small, "--image", photo], _LOAD + picture),
    ):
        both = [*CROSSLENS, *arguments], [sys.executable, "-Pc", floor]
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
            for operation in filtered(vectors, floors) if folder == large else ():
                measure(operation, collection, client)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
