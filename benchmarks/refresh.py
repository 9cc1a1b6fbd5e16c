"""Refresh 100,000 items to a bundle on the same backbone, while a server answers and writes.

python -m benchmarks.refresh DATA_FOLDER BUNDLE WORK_FOLDER

BUNDLE is trained on `ucm/train`, and the models are compared on `ucm/val`.
"""

import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.harness import CROSSLENS, captions_of, print_header, print_row
from benchmarks.measuring import encoded
from benchmarks.scale import write_source
from crosslens.models.settings import DEFAULT_MODEL

COUNT, PORT = 100_000, 8765
QUERIES_A_SECOND, WRITES_A_SECOND = 5, 1


def main(data: Path, bundle: Path, work: Path) -> None:
    if not (folder := work / "large").exists():
        write_source(data, work / "source", COUNT)
        subprocess.run([*CROSSLENS, "index", work / "source", folder, "--model", DEFAULT_MODEL])
    encoded(data / "ucm/val")
    texts, run = itertools.cycle(captions_of(data / "flickr8k/val")), time.time_ns()
    url, key = f"http://127.0.0.1:{PORT}/v1/collections/large", {"Authorization": "Bearer w"}
    serve = [*CROSSLENS, "serve", folder, "--port", str(PORT)]
    env = os.environ | {"CROSSLENS_WRITE_KEY": "w"}
    with (
        subprocess.Popen(serve, env=env, stderr=subprocess.PIPE) as server,
        httpx.Client(base_url=url, headers=key, timeout=60, trust_env=False) as client,
    ):
        server.stderr.readline()
        written = {}

        def search() -> httpx.Response:
            return client.post("search", json={"text": next(texts)})

        def write() -> httpx.Response:
            name = f"{run}-{len(written)}"
            written[name] = next(texts)
            return client.put(f"items/{name}", json={"text": written[name]})

        print_header("", "Seconds", "Queries", "Median, ms", "Slowest", "Writes", "Failed", "Lost")
        try:
            refresh = ["refresh", folder, "--model", bundle, "--check", data / "ucm/val"]
            for command in (refresh, ["rollback", folder]):
                seconds, queries, writes = under_load(command, search, write)
                times = [1000 * each.elapsed.total_seconds() for each in queries]
                everything = {"text": "a", "target": "text", "k": 10_000}
                found = {
                    each["id"] for each in client.post("search", json=everything).json()["results"]
                }
                failed = sum(each.status_code != 200 for each in queries + writes)
                speed = f"{np.median(times):.0f}", f"{max(times):.0f}"
                lost = len(written.keys() - found)
                print_row(
                    command[0], f"{seconds:.1f}", len(queries), *speed, len(writes), failed, lost
                )
        finally:
            server.terminate()


def under_load(command, search, write):
    done = threading.Event()

    def repeat(request, per_second):
        responses, due = [], time.perf_counter()
        while not done.wait(max(due - time.perf_counter(), 0)):
            responses.append(request())
            due += 1 / per_second
        return responses

    with ThreadPoolExecutor() as pool:
        jobs = (
            pool.submit(repeat, search, QUERIES_A_SECOND),
            pool.submit(repeat, write, WRITES_A_SECOND),
        )
        started = time.perf_counter()
        try:
            subprocess.run([*CROSSLENS, *command], check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - started
            time.sleep(1)  # The server's own switch falls into this second.
        finally:
            done.set()
    return seconds, *(job.result() for job in jobs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
