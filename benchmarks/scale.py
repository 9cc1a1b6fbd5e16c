"""A large collection beside exact search, FAISS HNSW and the index that clip-retrieval builds.

python -m benchmarks.scale DATA_FOLDER CLIP_RETRIEVAL_PYTHON WORK_FOLDER COUNT [STEP...]

The steps are `ours`, `peers` (which only builds, untimed) and `search`; by default all three.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import psutil
import pyarrow
import pyarrow.parquet

from benchmarks.harness import CROSSLENS, median_ms, own_memory, print_header, print_row, run_timed
from benchmarks.measuring import encoded
from benchmarks.peers import PEER
from crosslens import Collection
from crosslens.models.arrays import Vectors, unit
from crosslens.models.settings import DEFAULT_MODEL

PARTITION = 100_000
QUERIES = 300
SHARES = (0.5, 0.01, 0.0001)


def draws(count: int) -> Vectors:
    """Each item's `draw` field: a range of width w passes the share w of the items."""
    return np.random.default_rng(1).permutation(count) / count


def write_source(data: Path, source: Path, count: int) -> None:
    """Mixtures of two real pictures' vectors, plus noise with the real ones' covariance."""
    folders = ("flickr8k/val", "sketchy", "ucm/train")
    real = np.concatenate([encoded(data / each)["image"].vectors for each in folders])
    variances, axes = np.linalg.eigh(np.cov(real.T))
    shaping = (axes * np.sqrt(variances.clip(0))).T.astype(np.float32)
    random = np.random.default_rng(0)
    for name in ("img_emb", "metadata"):
        (source / name).mkdir(parents=True)
    for part, start in enumerate(range(0, count, PARTITION)):
        rows = range(start, min(start + PARTITION, count))
        first, second = random.integers(len(real), size=(2, len(rows)))
        share = random.uniform(0.5, 1, (len(rows), 1)).astype(np.float32)
        noise = random.standard_normal((len(rows), real.shape[1]), np.float32) @ shaping
        vectors = unit(share * real[first] + (1 - share) * real[second] + 0.5 * noise)
        np.save(source / f"img_emb/img_emb_{part}.npy", vectors.astype(np.float16))
        table = {"image_path": [f"{row:07}" for row in rows], "draw": draws(count)[rows]}
        pyarrow.parquet.write_table(
            pyarrow.table(table), source / f"metadata/metadata_{part}.parquet"
        )


def large_collection(data: Path, work: Path) -> Path:
    """100,000 items, made once."""
    if not (folder := work / "large").exists():
        write_source(data, work / "source", PARTITION)
        run_timed(*CROSSLENS, "index", work / "source", folder, "--model", DEFAULT_MODEL)
    return folder


def all_vectors(source: Path) -> Vectors:
    files = sorted(source.glob("img_emb/*.npy"), key=lambda file: int(file.stem.split("_")[-1]))
    return np.concatenate([np.load(file, mmap_mode="r") for file in files], dtype=np.float32)


def build_ours(data: Path, peer_python: str, work: Path, count: int) -> None:
    write_source(data, work / "source", count)
    command = [*CROSSLENS, "index", work / "source", work / "ours", "--model", DEFAULT_MODEL]
    print_header(f"{count:,} items", "Seconds", "Peak MB")
    print_row("Import and build", *map(round, run_timed(*command)))
    for file in (work / "ours").glob("*.faiss"):
        file.unlink()
    rebuild = f"import crosslens; crosslens.Collection({str(work / 'ours')!r}).update_indexes()"
    print_row("Build from stored vectors", *map(round, run_timed(sys.executable, "-Pc", rebuild)))


def build_peers(data: Path, peer_python: str, work: Path, count: int) -> None:
    command = [peer_python, PEER, "index", work / "source", work / "theirs", "--nb_cores", "2"]
    subprocess.run(command, check=True, capture_output=True)
    index = faiss.index_factory(768, "HNSW32,SQfp16", faiss.METRIC_INNER_PRODUCT)
    index.add(all_vectors(work / "source"))
    faiss.write_index(index, str(work / "hnsw.faiss"))


def recall(found: list[Any], truth: Any) -> str:
    shared = [len({*ours} & {*best}) for ours, best in zip(found, truth, strict=True)]
    return f"{np.mean(shared) / 10:.3f}"


def search(data: Path, peer_python: str, work: Path, count: int) -> None:
    captions = encoded(data / "flickr8k/val")["text"].vectors
    queries = unit(np.random.default_rng(0).permutation(captions)[:QUERIES])
    before, started = own_memory(psutil.Process()), time.perf_counter()
    collection = Collection(work / "ours")
    with collection.views.read():
        opening, memory = time.perf_counter() - started, own_memory(psutil.Process()) - before
    print(f"\nOpens in {opening:.2f} s, with {memory / count:.0f} bytes an item.")
    print(
        collection.info()
        .indexes["image"]
        .model_dump(include={"factory", "lists_searched", "rescored", "recall"})
    )

    exact = faiss.IndexFlatIP(queries.shape[1])
    exact.add(vectors := all_vectors(work / "source"))
    scores = queries @ vectors.T
    del vectors
    truth = np.argpartition(scores, -10, axis=1)[:, -10:]
    print_header(f"{count:,} items", "Recall@10", "Median, ms")
    exact_ms, _ = median_ms(lambda query: exact.search(query[None], 10), queries[:30])
    print_row("Exact, FAISS flat", 1, f"{exact_ms:.1f}")

    def ours(query: tuple[list[float], Any]) -> list[int]:
        return [
            int(each.id) for each in collection.search(vector=query[0], filter=query[1]).results
        ]

    milliseconds, found = median_ms(ours, [(query.tolist(), None) for query in queries])
    print_row("crosslens, with metadata", recall(found, truth), f"{milliseconds:.2f}")
    draw = draws(count)
    for share in SHARES:
        # Each query has a filter of its own, so that none is answered from a cache.
        lows = np.random.default_rng(2).uniform(0, 1 - share, QUERIES).tolist()
        asked = [
            (q.tolist(), {"draw": {"gte": low, "lt": low + share}})
            for q, low in zip(queries, lows, strict=True)
        ]
        milliseconds, found = median_ms(ours, asked)
        passing = [np.flatnonzero((draw >= low) & (draw < low + share)) for low in lows]
        best = [
            rows[np.argsort(row[rows])[-10:]] for rows, row in zip(passing, scores, strict=True)
        ]
        print_row(
            f"crosslens, filter passing {100 * share:g}%",
            recall(found, best),
            f"{milliseconds:.2f}",
        )

    for name, file in (("autofaiss", "theirs/image.index"), ("FAISS HNSW32,SQfp16", "hnsw.faiss")):
        if (work / file).exists():
            sweep(name, faiss.read_index(str(work / file)), queries, truth)


def sweep(name: str, index: Any, queries: Vectors, truth: Any) -> None:
    """As built, and then searching ever more widely until it reaches our recall target."""
    setting = "efSearch" if hasattr(index, "hnsw") else "nprobe"
    built = index.hnsw.efSearch if hasattr(index, "hnsw") else faiss.extract_index_ivf(index).nprobe
    for width in (built, 64, 128, 256, 512, 1024, 2048, 4096):
        faiss.ParameterSpace().set_index_parameter(index, setting, width)
        milliseconds, found = median_ms(lambda query: index.search(query[None], 10)[1][0], queries)
        print_row(
            f"{name} ({type(index).__name__}), {setting} {width}",
            recall(found, truth),
            f"{milliseconds:.2f}",
        )
        if width != built and float(recall(found, truth)) >= 0.99:
            break


if __name__ == "__main__":
    data, peer_python, work, count, *chosen = sys.argv[1:]
    steps = {"ours": build_ours, "peers": build_peers, "search": search}
    for step in chosen or steps:
        steps[step](Path(data), peer_python, Path(work).resolve() / count, int(count))
