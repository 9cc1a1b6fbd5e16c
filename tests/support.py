"""Inputs and processes that several test files need."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

COMMAND = [sys.executable, "-P", "-m", "crosslens"]
DIMENSION = 64


def picture(seed, size=(48, 36)):
    """Blocks of random colours: distinct for each seed, and unlike itself when turned."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def encoded(image, format="PNG", **options):
    image.save(output := io.BytesIO(), format, **options)
    return output.getvalue()


def write_files(folder, files):
    """A number stands for the picture of that seed."""
    for name, content in files.items():
        content = encoded(picture(content)) if isinstance(content, int) else content
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_embeddings(folder, vectors, part=0, text_vectors=None, **columns):
    """One partition in clip-retrieval's layout."""
    columns.setdefault("image_path", [f"{part}-{row}" for row in range(len(vectors))])
    for name, array in (("img_emb", vectors), ("text_emb", text_vectors)):
        if array is not None:
            (folder / name).mkdir(parents=True, exist_ok=True)
            np.save(folder / name / f"{name}_{part}.npy", array.astype(np.float16))
    (folder / "metadata").mkdir(exist_ok=True)
    pyarrow.parquet.write_table(
        pyarrow.table(columns), folder / f"metadata/metadata_{part}.parquet"
    )
    return folder


def unit_vectors(count, seed=0, clusters=0):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(count, DIMENSION))
    if clusters:
        centres = np.random.default_rng(99).normal(size=(clusters, DIMENSION))
        vectors += 2 * centres[np.arange(count) % clusters]
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def ids(answer):
    return [result.id for result in answer.results]


def item_ids(collection):
    return sorted(item.id for item in collection.items())


def all_pages(collection, **query):
    pages = [collection.search(**query)]
    while pages[-1].next_cursor:
        pages.append(collection.search(**query, cursor=pages[-1].next_cursor))
    return [ids(page) for page in pages]


def crosslens(*arguments, check=True, **options):
    run = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in run.stderr, run.stderr
    assert not check or run.returncode == 0, run.stderr
    return run


def crosslens_json(*arguments):
    return json.loads(crosslens(*arguments, "--json").stdout)


@contextmanager
def server(*arguments, env=None):
    """A real `crosslens serve` on a free loopback port, and a client for it."""
    command = [*COMMAND, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            said = []
            while not (address := re.search(r"http://[\d.]+:\d+", "".join(said))):
                said.append(process.stderr.readline())
                assert said[-1], f"The server stopped: {said}"
            with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                client.pid = process.pid
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in (log := process.stderr.read()), log


def evaluation_data(name):
    """Public data sets that are too large, or not ours, to ship."""
    root = Path(os.environ.get("EVALUATION_DATA", "/nonexistent"))
    if not (root / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"EVALUATION_DATA has no {name}")
    return root / name
