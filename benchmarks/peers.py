"""Indexing and serving beside the peers: same weights, same machine, one run.

python -m benchmarks.peers FLICKR8K_VAL CLIP_RETRIEVAL_PYTHON WORK_FOLDER
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.harness import CROSSLENS, captions_of, median_ms, print_header, print_row, run_timed
from crosslens.models.settings import DEFAULT_MODEL, load_settings
from crosslens.models.weights import find_weights

PEER = Path(__file__).with_name("run_clip_retrieval.py")
PEER_MODEL = ["--clip_model", "open_clip:ViT-B-16-SigLIP2/webli", "--use_jit", "False"]
CLIENTS = 8


def index_all(data: Path, peer_python: str, work: Path) -> None:
    from benchmarks.peer_encoders import peer_rates

    (work / "photos").mkdir(parents=True)
    pictures = [Path(shutil.copy(each, work / "photos")) for each in sorted(data.glob("*.jpg"))]
    run_timed(*CROSSLENS, "download")
    print_header("Indexing", "Pictures/s")
    seconds, _ = run_timed(*CROSSLENS, "index", work / "photos", work / "ours")
    print_row("crosslens, whole command", f"{len(pictures) / seconds:.2f}")
    encoding, _ = run_timed(
        *(peer_python, PEER, "inference", work / "photos", work / "embeddings", *PEER_MODEL),
        *("--enable_text", "False", "--batch_size", "32", "--num_prepro_workers", "1"),
    )
    building, _ = run_timed(
        peer_python, PEER, "index", work / "embeddings", work / "theirs", "--nb_cores", "2"
    )
    print_row("clip-retrieval, both commands", f"{len(pictures) / (encoding + building):.2f}")
    weights = find_weights(DEFAULT_MODEL, load_settings().cache).folder
    for name, rate in peer_rates(weights, pictures, work).items():
        print_row(name, f"{rate:.2f}")


def measure_server(
    name: str,
    command: list[Any],
    ask: Callable[[httpx.Client, str], httpx.Response],
    texts: list[str],
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    with psutil.Popen(list(map(str, [*command, "--port", port])), **quiet) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, f"{name} stopped"
                time.sleep(0.02)
            ask(client, texts[0]).raise_for_status()
            ready = time.perf_counter() - started
            latency, _ = median_ms(lambda text: ask(client, text).raise_for_status(), texts[1:101])
            crowd, started = texts[101:341], time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(lambda text: ask(client, text).raise_for_status(), crowd))
            rate = len(crowd) / (time.perf_counter() - started)
            resident = server.memory_info().rss / 1e9
        finally:
            server.terminate()
    print_row(name, f"{latency:.1f}", f"{rate:.1f}", f"{ready:.1f}", f"{resident:.2f}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve_both(data: Path, peer_python: str, work: Path) -> None:
    texts, indices = captions_of(data), work / "indices.json"
    indices.write_text(json.dumps({"photos": str(work / "theirs")}))
    theirs = [peer_python, PEER, "back", "--indices_paths", indices, *PEER_MODEL]
    theirs += ["--enable_mclip_option", "False", "--provide_aesthetic_embeddings", "False"]
    # Otherwise it would spend time on putting each result's full picture into its answer.
    shutil.rmtree(work / "photos", ignore_errors=True)
    fields = {"modality": "image", "num_images": 10, "indice_name": "photos"}
    print_header(
        "Text queries",
        "Median, ms",
        f"Queries/s, {CLIENTS} clients",
        "First answer, s",
        "Resident, GB",
    )
    measure_server(
        "crosslens",
        [*CROSSLENS, "serve", work / "ours"],
        lambda client, text: client.post("/v1/collections/ours/search", json={"text": text}),
        texts,
    )
    measure_server(
        "clip-retrieval",
        theirs,
        lambda client, text: client.post("/knn-service", json={"text": text, **fields}),
        texts,
    )


if __name__ == "__main__":
    data, peer_python, work = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).resolve()
    if not (work / "theirs").exists():
        index_all(data, peer_python, work)
    serve_both(data, peer_python, work)
