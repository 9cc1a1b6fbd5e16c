"""Inputs and processes that several test files need."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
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


def torchrun(*arguments):
    """In two CPU processes."""
    launch = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    paths = os.pathsep.join(str(each) for each in Path(__file__).parents[:2])
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": paths, "CROSSLENS_DEVICE": "cpu"}
    command = [sys.executable, "-m", "torch.distributed.run", *map(str, [*launch, *arguments])]
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def crosslens_json(*arguments):
    return json.loads(crosslens(*arguments, "--json").stdout)


@contextmanager
def server(*arguments, env=None):
    """A real `crosslens serve` on a free loopback port, and a client for it.

    The client has the server's `process`, and `log()`: what it has written so far.
    """
    command = [*COMMAND, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        said = []
        reader = threading.Thread(target=lambda: [said.append(line) for line in process.stderr])
        try:
            while not (address := re.search(r"http://[\d.]+:\d+", "".join(said))):
                said.append(process.stderr.readline())
                assert said[-1], f"The server stopped: {said}"
            reader.start()
            with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                client.process, client.pid, client.log = process, process.pid, lambda: "".join(said)
                yield client
        finally:
            process.terminate()
            if reader.ident:
                reader.join()
        assert "Traceback" not in (log := "".join(said)), log


def in_process(*collections, **settings):
    """A client for the app, for tests of its settings that need no server."""
    from fastapi.testclient import TestClient

    from crosslens import create_app
    from crosslens.models.settings import load_settings

    return TestClient(create_app(collections, load_settings(**settings)), "http://localhost")


@contextmanager
def other_site(answer):
    """A loopback server that answers a GET with `answer(path)`: status, headers and body.

    Yields its address, and the list of the paths that it has been asked for.
    """
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}", asked
        finally:
            site.shutdown()


@contextmanager
def chromium():
    """The Chromium on PATH, headless and with its own network use turned off."""
    from playwright.sync_api import sync_playwright

    if not (executable := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    quiet += ["--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=quiet) as browser,
    ):
        yield browser


def in_base64(seed):
    return base64.b64encode(encoded(picture(seed))).decode()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return outcome


def evaluation_data(name):
    """Public data sets that are too large, or not ours, to ship."""
    root = Path(os.environ.get("EVALUATION_DATA", "/nonexistent"))
    if not (root / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"EVALUATION_DATA has no {name}")
    return root / name
