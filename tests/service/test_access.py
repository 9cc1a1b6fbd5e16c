import os
import time

import pytest
from fastapi.testclient import TestClient

from crosslens import create_app
from crosslens.models.settings import load_settings
from support import crosslens, picture, server

BASE = "/v1/collections/things"


def client_with(collection, **settings):
    return TestClient(create_app([collection], load_settings(**settings)), "http://localhost")


def test_beyond_loopback_a_key_is_needed(collection):
    run = crosslens(
        "serve", collection.catalogue.folder, "--host", "0.0.0.0", check=False, timeout=60
    )
    assert run.returncode == 1 and "CROSSLENS_API_KEY" in run.stderr


@pytest.mark.parametrize(
    ("settings", "host", "allowed"),
    [
        ({}, "localhost:8000", True),
        ({}, "[::1]:8000", True),
        ({}, "rebound.example", False),
        ({}, "localhost.example", False),
        ({"allowed_hosts": "a.example, Search.example"}, "search.example:443", True),
        ({"host": "0.0.0.0"}, "192.0.2.1:8000", True),
        ({"host": "0.0.0.0"}, "rebound.example", False),
        ({"host": "0.0.0.0", "api_key": "r"}, "crosslens:8000", True),
        ({"host": "0.0.0.0", "api_key": "r", "allowed_hosts": "a.example"}, "b.example", False),
    ],
)
def test_the_host_header_is_checked(collection, settings, host, allowed):
    response = client_with(collection, **settings).get("/healthz", headers={"Host": host})
    assert response.status_code == (200 if allowed else 400)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE", "POST"])
def test_writes_are_off_without_a_write_key(collection, method):
    for path in ("items", "items/search", "items/a/search"):
        response = client_with(collection).request(method, f"{BASE}/{path}", json={"text": "a"})
        assert response.status_code == 403 and "CROSSLENS_WRITE_KEY" in response.text


def test_the_read_key_reads_and_the_write_key_also_writes(collection):
    keys = {"CROSSLENS_API_KEY": "r", "CROSSLENS_WRITE_KEY": "w"}
    with server(collection.catalogue.folder, env=os.environ | keys) as client:
        for key, expected in {"x": (401, 401), "r": (200, 403), "w": (200, 200)}.items():
            for how in ({"headers": {"Authorization": f"Bearer {key}"}}, {"auth": ("any", key)}):
                reading = client.get(f"{BASE}/search?text=a", **how)
                writing = client.put(f"{BASE}/items/a", json={"text": "a"}, **how)
                assert (reading.status_code, writing.status_code) == expected
        assert client.get("/healthz").status_code == 200
        assert client.get("/v1/collections").status_code == 401


def test_thumbnail_links_are_signed_and_expire(collection, monkeypatch):
    collection.write(put=[{"id": str(n), "image": picture(n)} for n in range(2)])
    client = client_with(collection, api_key="r")
    link = client.get(f"{BASE}/items/0", auth=("", "r")).json()["thumbnail"]
    assert client.get(link).status_code == 200
    for altered in (link.partition("?")[0], link.replace("/1?", "/2?"), link.replace("=", "=9")):
        assert client.get(altered).status_code == 401
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7201)
    assert client.get(link).status_code == 401
