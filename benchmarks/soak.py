"""Many clients read and write at once. Every answer is checked, and memory is watched.

python -m benchmarks.soak WORK_FOLDER [SECONDS]
"""

import base64
import io
import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.clients import Client, serving
from benchmarks.harness import CROSSLENS, own_memory, print_header, print_row, run_timed
from crosslens.models.generic import generic_texts

BASE = "/v1/collections/soaked"
SEARCH = f"{BASE}/search"
CLIENTS = 64
REPORTS = 10
# Ever new words would fill the tokenizer's cache, of up to 5 MB a thread, which looks like a leak.
WORDS = sorted(set(" ".join(generic_texts()).split()))


class Visitor:
    """It writes only items of its own, so it knows what each answer about them must be."""

    def __init__(self, port: int, number: int, items: list[dict[str, Any]]) -> None:
        self.statuses: Counter[int] = Counter()
        self._client, self._random, self._items = Client(port), random.Random(number), items
        self._ids = [f"visitor{number}/{n}" for n in range(8)]
        self._stored: dict[str, int] = {}

    def run(self, stop: threading.Event) -> None:
        actions = {self.search: 8, self.look: 4, self.write: 3, self.adapters: 1, self.rare: 1}
        while not stop.is_set():
            self._random.choices(list(actions), list(actions.values()))[0]()

    def search(self) -> None:
        self._send("POST", SEARCH, self._query())

    def look(self) -> None:
        self._send(
            "GET", self._random.choice(self._items)[self._random.choice(("thumbnail", "preview"))]
        )
        own = self._random.choice(self._ids)
        item = self._send("GET", f"{BASE}/items/{own}", None, 200 if own in self._stored else 404)
        assert own not in self._stored or json.loads(item)["metadata"]["mark"] == self._stored[own]

    def write(self) -> None:
        own, mark = self._random.choice(self._ids), self._random.randrange(10**9)
        url, change = f"{BASE}/items/{own}", {"metadata": {"mark": mark}}
        if own not in self._stored:
            self._send("PUT", url, {"image": self._picture(), "text": self._text()} | change)
        elif self._random.random() < 0.5:
            self._send("PATCH", url, change)
        else:
            self._send("DELETE", url, None, 204)
            del self._stored[own]
            return
        self._stored[own] = mark

    def adapters(self) -> None:
        self._send("POST", "/knn-service", {"text": self._text(), "num_images": 20})
        self._send("POST", "/v1/embeddings", {"input": [self._text(), self._text()]})

    def rare(self) -> None:
        puts = [
            {"id": each, "image": self._picture(), "metadata": {"mark": 0}}
            for each in self._ids[:4]
        ]
        self._send("POST", f"{BASE}/items", {"put": puts})
        self._stored |= dict.fromkeys(self._ids[:4], 0)
        self._send("POST", f"{SEARCH}/batch", {"queries": [self._query() for _ in range(8)]})
        self._send("POST", SEARCH, {"image": "aGk="}, 422)
        self._send("GET", "/metrics")
        self._client.abandon("POST", SEARCH, self._query())

    def _send(self, method: str, path: str, body: Any = None, expected: int = 200) -> bytes:
        """A request that was shed is sent again after the second that the server asks for."""
        while True:
            status, content = self._client.send(method, path, body)
            self.statuses[status] += 1
            if status != 429:
                assert status == expected, (method, path, status, content)
                return content
            time.sleep(1)

    def _query(self) -> dict[str, Any]:
        kinds = (
            lambda: {"text": self._text(), "k": 40},
            lambda: {"text": self._text(), "filter": {"width": {"gte": 400}}},
            lambda: {"image": self._picture(), "target": "text"},
            lambda: {"like": self._random.choice(self._items)["id"], "collapse": True},
            lambda: {"sketch": [[self._random.sample(range(99), 9) for _ in "xy"]]},
        )
        return self._random.choice(kinds)()

    def _text(self) -> str:
        return " ".join(self._random.sample(WORDS, 4))

    def _picture(self) -> str:
        blocks = Image.frombytes("RGB", (4, 3), self._random.randbytes(36))
        blocks.resize((320, 240)).save(output := io.BytesIO(), "JPEG")
        return base64.b64encode(output.getvalue()).decode()


def main(work: Path, seconds: float) -> None:
    run_timed(*CROSSLENS, "samples", work / "pictures")
    run_timed(*CROSSLENS, "index", work / "pictures", work / "soaked")
    stop = threading.Event()
    with serving(work / "soaked") as (server, port), ThreadPoolExecutor(CLIENTS) as pool:
        items = json.loads(Client(port).ask(f"{BASE}/items"))["items"]
        visitors = [Visitor(port, number, items) for number in range(CLIENTS)]
        running = [pool.submit(visitor.run, stop) for visitor in visitors]
        print_header("Seconds", "Answers", "429", "5xx", "Memory, MB", "Threads", "Open files")
        try:
            for report in range(1, REPORTS + 1):
                time.sleep(seconds / REPORTS)
                statuses = sum((each.statuses.copy() for each in visitors), Counter[int]())
                failed = sum(count for status, count in statuses.items() if status >= 500)
                print_row(
                    *(round(report * seconds / REPORTS), statuses.total(), statuses[429], failed),
                    *(round(own_memory(server) / 1e6), server.num_threads(), server.num_fds()),
                )
        finally:
            stop.set()
        for each in running:
            each.result()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 600)
