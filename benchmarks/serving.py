"""What HTTP adds to a search, latency in a crowd and beside a bulk write, and thumbnails.

python -m benchmarks.serving FLICKR8K_VAL WORK_FOLDER [REQUESTS]
"""

import base64
import io
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import psutil
from PIL import Image

from benchmarks.clients import Client, serving
from benchmarks.harness import captions_of, print_header, print_row
from crosslens import Collection

BASE = "/v1/collections/served"
SEARCH = f"{BASE}/search"
CLIENTS = 8
PAGE = 40
BROWSER_CONNECTIONS = 6


def times_ms(call: Callable[[Any], object], inputs: Iterable[Any]) -> list[float]:
    times = []
    for each in inputs:
        started = time.perf_counter()
        call(each)
        times.append(1000 * (time.perf_counter() - started))
    return times


def at_once(port: int, clients: int, requests: Sequence[tuple[str, Any]]) -> list[float]:
    """Each client sends its next request as soon as it has an answer."""

    def share(number: int) -> list[float]:
        client = Client(port)
        return times_ms(lambda request: client.ask(*request), requests[number::clients])

    with ThreadPoolExecutor(clients) as pool:
        return [each for times in pool.map(share, range(clients)) for each in times]


def overhead(collection: Collection, port: int, kinds: dict[str, list[dict[str, Any]]]) -> None:
    """The two take turns in short runs, so that both meet the same state of the machine."""
    client = Client(port)
    print_header("Search", "Python, ms", "HTTP, ms", "Added, ms")
    for name, queries in kinds.items():
        direct, over_http = [], []
        for start in range(0, len(queries), 10):
            run = queries[start : start + 10]
            direct += times_ms(lambda query: collection.search(**query), run)
            over_http += times_ms(lambda query: client.ask(SEARCH, query), run)
        medians = np.median(direct), np.median(over_http)
        print_row(name, *(f"{each:.2f}" for each in (*medians, medians[1] - medians[0])))


def print_spread(name: str, times: list[float]) -> None:
    median, p99 = np.percentile(times, [50, 99])
    print_row(name, len(times), f"{median:.1f}", f"{p99:.1f}", f"{p99 / median:.2f}")


def beside_a_bulk_write(port: int, files: list[bytes], queries: dict[str, tuple[str, Any]]) -> None:
    """Bytes after a JPEG's end make it new content, so each is encoded."""
    puts = [
        {"id": f"bulk/{n}", "image": in_base64(each + uuid4().bytes)}
        for n, each in enumerate(files)
    ]
    client, times = Client(port), {name: list[float]() for name in queries}
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(Client(port).ask, f"{BASE}/items", {"put": puts})
        while not writing.done():
            for name, request in queries.items():
                times[name] += times_ms(lambda request: client.ask(*request), [request])
        writing.result()
    client.ask(f"{BASE}/items", {"delete": [each["id"] for each in puts]})
    for name, spent in times.items():
        print_spread(f"{name}, beside a put of {len(puts)} pictures", spent)


def media(server: psutil.Process, port: int, ids: list[str]) -> None:
    """To decode an original the server must read it, and the system counts what it reads."""
    items = [json.loads(Client(port).ask(f"{BASE}/items/{each}")) for each in ids]
    megabytes = sum(item["metadata"]["size_bytes"] for item in items) / 1e6
    print_header(f"{len(ids)} photos of 12 megapixels, {megabytes:.0f} MB", "ms", "MB read")
    for kind in ("thumbnail", "preview"):
        for turn in ("first", "second"):
            requests, before = [(item[kind], None) for item in items], server.io_counters()
            [spent] = times_ms(lambda page: at_once(port, BROWSER_CONNECTIONS, page), [requests])
            read = (server.io_counters().read_chars - before.read_chars) / 1e6
            print_row(f"Every {kind}, {turn} time", f"{spent:.0f}", f"{read:.1f}")


def in_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def enlarged(file: bytes) -> bytes:
    large = Image.open(io.BytesIO(file)).convert("RGB").resize((4000, 3000))
    large.save(output := io.BytesIO(), "JPEG", quality=95)
    return output.getvalue()


def main(data: Path, work: Path, count: int) -> None:
    files = [each.read_bytes() for each in sorted(data.glob("*.jpg"))[: count // 4]]
    texts = [{"text": each} for each in islice(cycle(captions_of(data)), count)]
    small = [f"{n}.jpg" for n in range(len(files))]
    large = [f"large-{each}" for each in small[:PAGE]]
    (work / "photos").mkdir(parents=True, exist_ok=True)
    for name, file in zip(small + large, [*files, *map(enlarged, files[:PAGE])], strict=True):
        (work / "photos" / name).write_bytes(file)
    with Collection(work / "served", create=True) as collection:
        collection.index(work / "photos")
        collection.warm_up()
        with serving(work / "served") as (server, port):
            likes = [{"like": each} for each in islice(cycle(small), count)]
            kinds = {
                "By text": texts[: count // 2],
                "More like this, which needs no encoder": likes,
                f"The same with k = {PAGE}": [each | {"k": PAGE} for each in likes],
            }
            overhead(collection, port, kinds)
            print_header("Load", "Requests", "Median, ms", "p99, ms", "p99 / median")
            pictures = [{"image": in_base64(each)} for each in files]
            for name, queries in {"text": texts, "picture": pictures}.items():
                times = at_once(port, CLIENTS, [(SEARCH, each) for each in queries])
                print_spread(f"{CLIENTS} clients, by {name}", times)
            probes = {
                "By text": (SEARCH, texts[0]),
                "By picture": (SEARCH, pictures[0]),
                "`/healthz`": ("/healthz", None),
            }
            beside_a_bulk_write(port, files, probes)
            media(server, port, large)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 800)
