import os
import re
import time

import pytest

from crosslens import Collection, InputError
from support import crosslens, in_process, picture, server

BASE = "/v1/collections/things"
ELSEWHERE = "http://elsewhere.example"


@pytest.fixture
def other(tmp_path, tiny_folder, collection):
    with Collection(tmp_path / "other things", model=tiny_folder, create=True) as opened:
        for each in (collection, opened):
            each.put("a", image=picture(0))
        yield opened


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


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
    response = in_process(collection, **settings).get("/healthz", headers={"Host": host})
    assert response.status_code == (200 if allowed else 400)


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE", "POST"])
def test_writes_are_off_without_a_write_key(collection, method):
    for path in ("items", "items/search", "items/a/search"):
        response = in_process(collection).request(method, f"{BASE}/{path}", json={"text": "a"})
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
    client = in_process(collection, api_key="r")
    link = client.get(f"{BASE}/items/0", auth=("", "r")).json()["thumbnail"]
    assert client.get(link).status_code == 200
    for altered in (link.partition("?")[0], link.replace("/1?", "/2?"), link.replace("e=", "e=9")):
        assert client.get(altered).status_code == 401
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7201)
    assert client.get(link).status_code == 401


def test_every_route_but_health_needs_the_key(collection):
    client = in_process(collection, api_key="r", write_key="w")
    statuses = {
        (method, path): client.request(method, re.sub("{.*?}", "1", path)).status_code
        for path, methods in client.get("/openapi.json").json()["paths"].items()
        for method in methods
    }
    assert statuses.pop(("get", "/healthz")) == 200
    assert set(statuses.values()) == {401} and ("post", "/knn-service") in statuses


def test_a_key_for_one_collection_opens_no_other(collection, other):
    client = in_process(collection, other, keys="read:other things:r, write:other things:w:1")
    theirs, reader = "/v1/collections/other things", bearer("r")
    assert client.get("/v1/collections").status_code == 401
    listed = client.get("/v1/collections", headers=reader).json()["collections"]
    assert listed == [{"name": "other things"}]
    assert client.get("/indices-list", headers=reader).json() == ["other things"]
    link = client.get(f"{theirs}/items/a", headers=reader).json()["thumbnail"]
    assert client.get(link).status_code == 200
    assert client.get(link.replace("other%20", "")).status_code == 401
    for path in (BASE, f"{BASE}/thumbnails/1", f"{BASE}/search?text=a", "/metrics"):
        assert client.get(path, headers=reader).status_code == 403
    assert "things" not in client.get("/v1/collections/unknown", headers=reader).text
    for path in ("/knn-service", "/metadata"):
        for name, status in {"things": 403, "other things": 200, None: 200}.items():
            asked = {"text": "a", "ids": [1], "indice_name": name}
            assert client.post(path, json=asked, headers=reader).status_code == status
    assert client.delete(f"{theirs}/items/a", headers=reader).status_code == 403
    assert client.delete(f"{BASE}/items/a", headers=bearer("w:1")).status_code == 403
    assert client.delete(f"{theirs}/items/a", headers=bearer("w:1")).status_code == 204


def test_rotation_keeps_both_keys_valid_and_then_ends_the_old_ones_links(collection, other):
    during = in_process(collection, api_key="old", keys="read:*:new")
    links = [during.get(f"{BASE}/items/a", headers=bearer(key)).json() for key in ("old", "new")]
    assert [during.get(each["preview"]).status_code for each in links] == [200, 200]
    after = in_process(collection, api_key="new")
    assert [after.get(each["preview"]).status_code for each in links] == [401, 200]


@pytest.mark.parametrize(
    "keys", ["secret", "read:secret", "read:*:", "own:*:secret", "read:secret:secret"]
)
def test_a_mistyped_key_stops_the_server_and_is_not_quoted(collection, keys):
    with pytest.raises(InputError, match="Entry 2 of CROSSLENS_KEYS") as refusal:
        in_process(collection, keys=f"read:*:fine,{keys}")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": ELSEWHERE}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_another_origin_cannot_post_even_with_a_remembered_password(collection, headers, status):
    batch = '{"put": [{"id": "a", "text": "a"}]}'
    client = in_process(collection, write_key="w")
    response = client.post(f"{BASE}/items", content=batch, headers=headers, auth=("", "w"))
    assert response.status_code == status and len(list(collection.items())) == (status == 200)
    assert "access-control-allow-origin" not in response.headers


def test_a_listed_origin_gets_cors_headers_on_errors_too(collection):
    client = in_process(collection, api_key="r", allowed_origins=f"{ELSEWHERE}/")
    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "a"}
    assert client.options(BASE, headers=asking | {"Origin": ELSEWHERE}).status_code == 200
    for key, status in {"r": 200, "x": 401}.items():
        response = client.get(BASE, headers=bearer(key) | {"Origin": ELSEWHERE})
        assert response.status_code == status
        assert response.headers["access-control-allow-origin"] == ELSEWHERE
    assert client.get(BASE, headers=bearer("r") | {"Origin": "http://a.example"}).status_code == 403
