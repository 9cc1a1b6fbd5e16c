"""Refresh 100,000 items to a bundle on the same backbone, while a server answers and writes.

python -m benchmarks.refresh DATA_FOLDER BUNDLE WORK_FOLDER

BUNDLE is trained on `ucm/train`, and the models are compared on `ucm/val`.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.clients import Client, serving
from benchmarks.harness import CROSSLENS, captions_of, print_header, print_row
from benchmarks.measuring import encoded
from benchmarks.scale import large_collection

BASE = "/v1/collections/large"
QUERIES_A_SECOND, WRITES_A_SECOND = 5, 1


def main(data: Path, bundle: Path, work: Path) -> None:
    folder, written = large_collection(data, work), []
    encoded(data / "ucm/val")
    texts, run = itertools.cycle(captions_of(data / "flickr8k/val")), time.time_ns()
    with serving(folder) as (_, port):
        reader, writer = Client(port), Client(port)

        def search() -> int:
            return reader.send("POST", f"{BASE}/search", {"text": next(texts)})[0]

        def write() -> int:
            written.append(name := f"{run}-{len(written)}")
            return writer.send("PUT", f"{BASE}/items/{name}", {"text": f"{next(texts)} {run}"})[0]

        print_header("", "Seconds", "Queries", "Median, ms", "Slowest", "Writes", "Failed", "Lost")
        refresh = ["refresh", folder, "--model", bundle, "--check", data / "ucm/val"]
        for command in (refresh, ["rollback", folder]):
            seconds, queries, writes = under_load(command, search, write)
            everything = reader.ask(f"{BASE}/search", {"text": "a", "target": "text", "k": 10_000})
            lost = set(written) - {each["id"] for each in json.loads(everything)["results"]}
            failed = sum(status != 200 for status, _ in queries + writes)
            times = [1000 * spent for _, spent in queries]
            speed = f"{seconds:.1f}", len(queries), f"{np.median(times):.0f}", f"{max(times):.0f}"
            print_row(command[0], *speed, len(writes), failed, len(lost))


def under_load(command, search, write):
    done = threading.Event()

    def repeat(request, per_second):
        responses, due = [], time.perf_counter()
        while not done.wait(max(due - time.perf_counter(), 0)):
            sent = time.perf_counter()
            responses.append((request(), time.perf_counter() - sent))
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
