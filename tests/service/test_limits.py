"""Input that is too large, overload, and stopping."""

import asyncio
import gc
import json
import os
import resource
import select
import socket
import sqlite3
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import psutil
import pytest
from PIL import Image

from crosslens import InputError
from crosslens.service import body_limits
from support import encoded, eventually, in_base64, in_process, server

BASE = "/v1/collections/things"
SEARCH = f"{BASE}/search"
MIB = 1 << 20


@contextmanager
def writable(folder, **more):
    with server(folder, env=os.environ | {"CROSSLENS_WRITE_KEY": "w", **more}) as client:
        client.headers["Authorization"] = "Bearer w"
        yield client


@pytest.fixture(scope="module")
def capped(sixty):
    """A server that may take 768 MiB more than it has when every thread has started."""
    if sys.platform != "linux":
        pytest.skip("needs prlimit")
    with writable(sixty) as client:
        queries = [{"image": in_base64(0)}, {"text": "a"}] * 16
        client.post(f"{SEARCH}/batch", json={"queries": queries}).raise_for_status()
        cap = psutil.Process(client.pid).memory_info().data + 768 * MIB
        resource.prlimit(client.pid, resource.RLIMIT_DATA, (cap, cap))
        yield client


def as_file(name, content):
    return {"files": {name: content}}


def listing(field, element, count):
    return {"content": b'{"%s": [%s%s]}' % (field, (element + b",") * (count - 1), element)}


TOO_LARGE = {
    "body": (lambda: {"content": bytes(129 * MIB)}, 413, "128 MiB"),
    "chunked body": (lambda: {"content": (bytes(MIB) for _ in range(1000))}, 413, "128 MiB"),
    "file": (lambda: as_file("image", bytes(129 * MIB)), 413, "128 MiB"),
    "JSON": (lambda: listing(b"vector", b"[]", 40_000_000), 422, "JSON values"),
    "JSON file": (lambda: as_file("sketch", b"[" + b"[]," * 40_000_000), 422, "JSON values"),
    "faults": (lambda: listing(b"vector", b"null", 1_900_000), 422, "Bad vector"),
    "unknown fields": (lambda: {"json": dict.fromkeys(range(990_000))}, 422, "Bad "),
    "base64": (lambda: {"json": {"image": "ab " * 30_000_000}}, 422, "not a JPEG"),
    "pixels": (lambda: as_file("image", encoded(Image.new("1", (18_000,) * 2))), 422, "megapixels"),
    "side": (lambda: as_file("image", encoded(Image.new("1", (10**8, 1)))), 422, "a side"),
    "text": (lambda: {"json": {"text": "a" * 20_001}}, 422, "20000 characters"),
    "strokes": (lambda: listing(b"sketch", b"[[1],[1]]", 100_001), 422, "100,000 points"),
    "k": (lambda: {"json": {"text": "a", "k": 10_001}}, 422, "10000"),
    "filter depth": (
        lambda: {"content": '{"text": "a", "filter": ' + '{"not": ' * 17 + "1" + "}" * 18},
        422,
        "16 deep",
    ),
    "nesting": (lambda: {"content": "[" * 100_000}, 422, "recursion"),
}


@pytest.mark.parametrize("what", TOO_LARGE)
def test_too_much_is_refused_within_a_memory_cap(capped, what):
    request, status, reason = TOO_LARGE[what]
    response = capped.post(SEARCH, **request())
    assert (response.status_code, reason in response.json()["detail"]) == (status, True)
    assert capped.get(SEARCH, params={"text": "a"}).is_success


def test_batches_have_limits(capped):
    for path, body in (
        (f"{SEARCH}/batch", {"queries": [{"text": "a"}] * 1001}),
        (f"{SEARCH}/batch", {"queries": [{"text": "a", "k": 10_000}] * 11}),
        (f"{BASE}/items", {"delete": ["a"] * 1001}),
        ("/metadata", {"ids": [1] * 10_001}),
    ):
        assert capped.post(path, json=body).status_code == 422


def connected(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


def begun(client, request, length, key="w"):
    """A connection that has sent a request's head."""
    connection = connected(client)
    head = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
    connection.sendall(f"{request} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return connection


def test_an_endless_header_is_cut_off(capped):
    with connected(capped) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nCookie: ")
        for _ in range(100):
            connection.sendall(b"a" * MIB)


def test_uploads_together_are_bounded_and_leave_room_for_queries(capped):
    with ExitStack() as stack:
        for _ in range(5):
            upload = stack.enter_context(begun(capped, f"POST {BASE}/items", 128 * MIB))
            upload.sendall(bytes(120 * MIB))
        assert upload.recv(1000).startswith(b"HTTP/1.1 429")
        large = as_file("image", encoded(Image.new("RGB", (1000, 1000)), "BMP"))
        assert capped.post(SEARCH, **large).is_success


def test_a_body_counts_for_the_memory_of_its_values(capped):
    """These 14 MB would be parsed into over 512."""
    with ExitStack() as stack:
        batches = [
            stack.enter_context(begun(capped, f"POST {SEARCH}/batch", 3 * MIB)) for _ in range(5)
        ]
        for batch in batches:
            batch.sendall(b"[]," * 950_000)
        refused, _, _ = select.select(batches, [], [], 60)
        assert refused[0].recv(1000).startswith(b"HTTP/1.1 429")
        assert capped.post(SEARCH, json={"image": in_base64(0)}).is_success


def test_a_file_counts_for_its_size_alone(collection, monkeypatch):
    """One byte in 64 of a compressed file looks like the start of a JSON value."""
    noise = encoded(Image.effect_noise((700, 700), 60))
    monkeypatch.setattr(body_limits, "MAX_HELD_BYTES", len(noise) + 10_000)
    assert in_process(collection).post(SEARCH, **as_file("image", noise)).status_code == 200


def test_a_failed_batch_is_freed_without_waiting_for_the_garbage_collector(collection, monkeypatch):
    queries = []

    def refuse(query):
        queries.append(weakref.ref(query))
        raise InputError("No.")

    monkeypatch.setattr(collection, "search", refuse)
    gc.disable()
    try:
        batch = {"queries": [{"text": "a"}] * 20}
        assert in_process(collection).post(f"{SEARCH}/batch", json=batch).status_code == 422
        eventually(lambda: not any(query() for query in queries), 5)
    finally:
        gc.enable()


@contextmanager
def writes_held_up(folder):
    """As by a long index run in another process."""
    with closing(sqlite3.connect(folder / "catalogue.sqlite", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def has_jobs(client, queue, count):
    return f'crosslens_jobs{{queue="{queue}"}} {count}.0' in client.get("/metrics").text


def test_a_full_queue_sheds_while_queries_and_health_are_answered(sixty):
    with writable(sixty, CROSSLENS_MAX_QUEUE="2") as client, ThreadPoolExecutor(8) as pool:
        with writes_held_up(sixty):
            batches = [{"put": [{"id": f"bulk/{n}", "text": "a"}]} for n in range(8)]
            writes = [pool.submit(client.post, f"{BASE}/items", json=body) for body in batches]
            answered = as_completed(writes, 20)
            for shed in (next(answered).result() for _ in range(5)):
                assert (shed.status_code, shed.headers["retry-after"]) == (429, "1")
            for path in ("/healthz", f"{SEARCH}?text=a", f"{BASE}/thumbnails/1"):
                assert client.get(path).is_success
            assert has_jobs(client, "batch", 3)
        accepted = [write.result().is_success for write in writes]
        stored = [client.get(f"{BASE}/items/bulk/{n}").is_success for n in range(8)]
        assert stored == accepted and sum(accepted) == 3


def test_a_waiting_request_is_dropped_once_its_client_has_left(sixty):
    with writable(sixty) as client, ThreadPoolExecutor() as pool:
        with writes_held_up(sixty):
            first = pool.submit(client.post, f"{BASE}/items", json={})
            eventually(lambda: has_jobs(client, "batch", 1))
            body = json.dumps({"put": [{"id": "abandoned", "text": "a"}]}).encode()
            with begun(client, f"POST {BASE}/items", len(body)) as second:
                second.sendall(body)
                eventually(lambda: has_jobs(client, "batch", 2))
            assert client.get(SEARCH, params={"text": "a"}).is_success
        assert first.result().is_success and eventually(lambda: '"status": 499' in client.log())
        assert client.get(f"{BASE}/items/abandoned").status_code == 404


def test_sigterm_finishes_what_was_accepted_and_exits_cleanly(sixty):
    def is_closed():
        with suppress(httpx.TransportError):
            return not httpx.get(client.base_url.join("/healthz"), trust_env=False)
        return True

    with writable(sixty) as client, ThreadPoolExecutor(4) as pool:
        with writes_held_up(sixty):
            urls = [f"{BASE}/items/late/{n}" for n in range(4)]
            writes = [pool.submit(client.put, url, json={"text": "a"}) for url in urls]
            eventually(lambda: has_jobs(client, "write", 4))
            client.process.terminate()
            eventually(is_closed)
        assert [write.result().status_code for write in writes] == [200] * 4
        assert client.process.wait(60) == 0


def test_a_body_that_stops_arriving_is_given_up(collection, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Event().wait()

    async def post():
        transport = httpx.ASGITransport(in_process(collection).app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(SEARCH, content=stalling())

    monkeypatch.setattr(body_limits, "MAX_PAUSE_SECONDS", 0.05)
    assert asyncio.run(post()).status_code == 408
