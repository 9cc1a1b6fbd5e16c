"""Four shards on Ray Serve beside the one collection that they were split from.

python -m benchmarks.shards DATA_FOLDER WORK_FOLDER
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.clients import Client, serving
from benchmarks.harness import captions_of, median_ms, print_header, print_row
from benchmarks.measuring import encoded
from benchmarks.scale import all_vectors, large_collection, recall
from crosslens import Collection

SHARDS, QUERIES = 4, 200


def main(data: Path, work: Path) -> None:
    whole, parts = large_collection(data, work), work / "parts"
    if not parts.exists():
        with Collection(whole) as collection:
            collection.split(parts, SHARDS)
    vectors = np.random.default_rng(0).permutation(encoded(data / "flickr8k/val")["text"].vectors)
    vectors = vectors[:QUERIES]
    truth = np.argsort(vectors @ all_vectors(work / "source").T)[:, -10:]
    kinds = (
        [{"text": text} for text in captions_of(data / "flickr8k/val")[:QUERIES]],
        [{"vector": vector} for vector in vectors.tolist()],
    )
    print_header("Over HTTP", "By text, median ms", "By vector, median ms", "Recall@10")
    for name, folder, options in (
        ("One collection", whole, ()),
        (f"{SHARDS} shards", parts, ("--ray", "local")),
    ):
        with serving(folder, *options) as (_, port):
            ask = partial(Client(port).ask, f"/v1/collections/{folder.name}/search")
            (by_text, _), (by_vector, answers) = (median_ms(ask, each) for each in kinds)
        found = [[int(each["id"]) for each in json.loads(answer)["results"]] for answer in answers]
        print_row(name, f"{by_text:.1f}", f"{by_vector:.1f}", recall(found, truth))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
