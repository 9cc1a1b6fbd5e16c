"""Logs, metrics, a path prefix, batches, and read-only volumes."""

import json
import logging
import os
import re
import shutil
import subprocess
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import support
from crosslens import Collection, InputError
from crosslens.models.settings import load_settings
from crosslens.service.listening import bind, listen
from crosslens.service.logs import JsonLines
from support import eventually, in_base64, in_process, server

BASE = "/v1/collections/things"
SEARCH = f"{BASE}/search"
KEY = "telltale-key"


@pytest.fixture(scope="module")
def client(sixty):
    with server(sixty, env=os.environ | {"CROSSLENS_API_KEY": KEY}) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


def test_the_log_names_requests_but_no_query_id_or_key(client):
    link = client.get(SEARCH, params={"text": "telltale"}).json()["results"][0]["thumbnail"]
    for path in (link, f"{BASE}/items/telltale", "/v1/collections/telltale", f"/telltale?k={KEY}"):
        client.get(path)
    client.get(SEARCH, params={"telltale": 1}, auth=("telltale", "wrong-telltale"))
    client.request("TELLTALE", SEARCH)
    client.post(SEARCH, json={"text": "a", "filter": {"telltale": 1}})
    client.post(SEARCH, content="telltale", headers={"Content-Type": "multipart/form-data"})
    assert len(client.get(BASE, headers={"X-Request-ID": 'a"b'}).headers["x-request-id"]) == 16
    last = client.post(SEARCH, json={"text": "telltale"}, headers={"X-Request-ID": "trace-7"})
    assert last.headers["x-request-id"] == "trace-7"
    eventually(lambda: "trace-7" in client.log())
    entry = [json.loads(line) for line in client.log().splitlines()[1:]][-1]
    assert entry["route"] == "/v1/collections/{name}/search" and entry["collection"] == "things"
    assert entry["status"] == 200 and entry["ms"] >= entry["encode_ms"] > 0
    for text in (client.log(), client.get("/metrics").text):
        assert "telltale" not in text.lower() and link.rpartition(".")[2] not in text


def test_metrics_count_each_stage(client):
    def stage_counts():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            sample.labels["stage"]: sample.value
            for family in families
            for sample in family.samples
            if sample.name == "crosslens_stage_seconds_count"
            and sample.labels["route"].endswith("/search")
        }

    before = stage_counts()
    for seed in range(3):
        client.post(SEARCH, json={"image": in_base64(seed)})
    added = {stage: count - before.get(stage, 0) for stage, count in stage_counts().items()}
    assert added == {"queue": 3, "decode": 3, "encode": 3, "search": 3}


def test_a_log_that_nobody_reads_does_not_stall_the_server(sixty):
    command = [*support.COMMAND, "serve", sixty, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://\S+", process.stderr.readline())[0]
            with httpx.Client(base_url=address, timeout=30, trust_env=False) as client:
                assert all(client.get("/v1/collections").is_success for _ in range(500))
        finally:
            process.terminate()
        assert process.wait(60) == 0


def test_an_unknown_route_or_method_points_to_the_reference(collection):
    client = in_process(collection, root_path="/find")
    for response, status in ((client.get("/search"), 404), (client.put(SEARCH), 405)):
        assert (response.status_code, "/find/docs" in response.json()["detail"]) == (status, True)


def test_of_two_servers_that_start_together_on_one_port_the_second_says_so():
    with bind(load_settings(port=0)) as first:
        settings = load_settings(port=first.getsockname()[1])
        with bind(settings) as second, pytest.raises(InputError, match=r"in use.*--port"):
            listen(first, settings)
            listen(second, settings)


def test_a_fault_of_ours_is_a_500_that_names_its_log_entry(collection, monkeypatch):
    monkeypatch.setattr(collection, "info", lambda: 1 / 0)
    response = in_process(collection).get(BASE)
    assert response.status_code == 500
    assert response.headers["x-request-id"] in response.json()["detail"]


def test_a_logged_fault_says_where_but_quotes_no_input(capfd):
    log, query = logging.Logger("test"), "telltale"
    log.addHandler(handler := JsonLines())
    try:
        int(query)
    except ValueError:
        log.exception("It failed.")
    handler.close()
    error = json.loads(capfd.readouterr().err)["error"]
    assert "int(query)" in error and error.endswith("ValueError") and query not in error


@pytest.mark.parametrize("seen", ["/find/it", ""], ids=["proxy keeps it", "proxy strips it"])
def test_under_a_path_prefix(sixty, seen):
    with Collection(sixty) as collection:
        client = in_process(collection, root_path="find/it/", api_key="r")
        assert client.get(f"{seen}{SEARCH}?text=a").status_code == 401
        link = client.get(f"{seen}{SEARCH}?text=a", auth=("", "r")).json()["results"][0]["preview"]
        assert link.startswith(f"/find/it{BASE}/previews/")
        assert client.get(seen + link.removeprefix("/find/it")).is_success
        assert client.get(f"{seen}/openapi.json").json()["servers"] == [{"url": "/find/it"}]
        for link in re.findall(r'(?:src|href)="(.+?)"', client.get(f"{seen}/docs").text):
            assert client.get(seen + link.removeprefix("/find/it")).is_success
        bare = client.get("/find/it", follow_redirects=False)
        assert bare.headers["location"].endswith("/find/it/")


def test_a_batch_of_queries_shares_the_encoders_batches(collection, monkeypatch):
    tower, sizes = collection.model.backbone.text_tower, []
    encode = tower._encode_now

    def as_slow_as_a_real_model(inputs):
        sizes.append(len(inputs))
        time.sleep(0.05)
        return encode(inputs)

    monkeypatch.setattr(tower, "_encode_now", as_slow_as_a_real_model)
    queries = [{"text": str(n)} for n in range(16)]
    in_process(collection).post(f"{SEARCH}/batch", json={"queries": queries}).raise_for_status()
    assert sum(sizes) == 16 and max(sizes) > 1


def test_the_collection_and_the_model_cache_may_be_read_only(sixty, tmp_path, monkeypatch):
    isolated = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    copy = shutil.copytree(
        sixty, tmp_path / "things", ignore=shutil.ignore_patterns("*-wal", "*-shm")
    )
    script = 'for it in "$0" "$CROSSLENS_CACHE"; do mount -o bind,ro "$it" "$it"; done; exec "$@"'
    monkeypatch.setattr(
        support, "COMMAND", [*isolated, "sh", "-ec", script, copy, *support.COMMAND]
    )
    with server(copy, env=os.environ | {"CROSSLENS_WRITE_KEY": "w"}) as client:
        [best] = client.post(SEARCH, json={"image": in_base64(7), "k": 1}).json()["results"]
        assert best["id"] == "7.png" and client.get(best["preview"]).is_success
        refused = client.delete(f"{BASE}/items/7.png", auth=("", "w"))
        assert refused.status_code == 507 and "read-only" in refused.text
