"""The work that no program could avoid, each as one bare library call or the plainest loop."""

import csv
import hashlib
import io
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import faiss
import numpy as np
import pyarrow.parquet
from PIL import Image


def scan(folder: Path | str) -> list[str]:
    """`scandir` and `stat`."""
    files = []
    for entry in os.scandir(folder):
        if entry.is_dir():
            files += scan(entry.path)
        else:
            entry.stat()
            files.append(entry.path)
    return files


def hash_files(folder: Path) -> list[tuple[str, bytes]]:
    hashes = []
    for name in scan(folder):
        with io.FileIO(name) as file:
            hashes.append((name, hashlib.sha256(file.readall()).digest()))
    return hashes


def decode_pictures(folder: Path, side: int, threads: int) -> None:
    """As coarsely as the format and the encoder's input allow."""

    def decode(path: Path) -> None:
        with Image.open(path) as picture:
            picture.draft("RGB", (side, side))
            picture.load()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(decode, folder.iterdir()))


def decode_video(path: Path) -> None:
    """On all cores, and only the frames that others depend on."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.skip_frame = "AUTO", "NONREF"
        for _ in container.decode(stream):
            pass


def table_rows(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="") as file:
        return [(name, " ".join(cells)) for name, *cells in csv.reader(file)]


def embedding_rows(folder: Path, copy: Path) -> list[tuple[str, bytes]]:
    """Copies the vectors, and reads their names."""
    copy_files(folder / "img_emb", copy)
    names = pyarrow.parquet.read_table(folder / "metadata")["image_path"].to_pylist()
    return [(name, b"") for name in names]


def copy_files(folder: Path, destination: Path) -> None:
    journals = shutil.ignore_patterns("*-wal", "*-shm")  # A backup has none.
    for path in shutil.copytree(folder, destination, ignore=journals).iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def build_index(factory: str, vectors: np.ndarray) -> None:
    index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[: 40 * getattr(index, "nlist", 0)])
    index.add(vectors)


def committer(file: Path) -> Callable[[Iterable[tuple[str, object]]], None]:
    """Writes rows to one keyed table, in one durable SQLite commit."""
    db = sqlite3.connect(file)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    db.execute("CREATE TABLE rows (name PRIMARY KEY, value)")

    def commit(rows: Iterable[tuple[str, object]]) -> None:
        with db:
            db.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows)

    return commit
