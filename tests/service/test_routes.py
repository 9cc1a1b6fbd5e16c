"""Against a real server."""

import io
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from crosslens import Collection
from support import crosslens, encoded, in_base64, picture, server, write_files

BASE = "/v1/collections/things"
SEARCH = f"{BASE}/search"
ODD_NAME = "Março #1 50%.jpg"
SQUARE = [[[0, 9, 9, 0, 0], [0, 0, 9, 9, 0]]]


def found(response):
    assert response.status_code == 200, response.text
    return [result["id"] for result in response.json()["results"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny, tiny_folder):
    folder = tmp_path_factory.mktemp("served")
    write_files(folder / "photos", {"a/1.png": 1, "a/1.txt": "<b>one</b>", "2.png": 2, ODD_NAME: 3})
    with Collection(folder / "things", model=tiny_folder, create=True) as collection:
        collection.index(folder / "photos")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with server(folder / "things", env=os.environ | {"CROSSLENS_WRITE_KEY": "w"}) as client:
        client.headers["Authorization"] = "Bearer w"
        yield client


def test_every_way_to_ask_equals_the_python_call(client, folder):
    with Collection(folder / "things") as collection:
        by_text, by_image, by_sketch = (
            [result.id for result in collection.search(**query, k=2).results]
            for query in ({"text": "red"}, {"image": picture(2)}, {"sketch": SQUARE})
        )
    assert found(client.get(SEARCH, params={"text": "red", "k": 2})) == by_text
    assert found(client.post(SEARCH, content='{"text": "red", "k": 2}')) == by_text
    for image in (in_base64(2), f"data:image/png;base64,{in_base64(2)}"):
        assert found(client.post(SEARCH, json={"image": image, "k": 2})) == by_image
    heic = encoded(picture(2), "HEIF", quality=-1, chroma=444)
    assert found(client.post(SEARCH, files={"image": heic}, data={"k": 2})) == by_image
    assert found(client.post(SEARCH, json={"sketch": SQUARE, "k": 2})) == by_sketch
    assert (
        found(client.post(SEARCH, files={"sketch": json.dumps(SQUARE)}, data={"k": 2})) == by_sketch
    )
    assert found(client.get(SEARCH, params={"like": "2.png", "filter": '{"folder": "a"}'})) == [
        "a/1.png"
    ]


def test_results_link_to_thumbnails(client):
    [result] = client.post(SEARCH, json={"image": in_base64(1), "target": "text"}).json()["results"]
    assert (result["text"], result["item"]) == ("<b>one</b>", "a/1.png")
    thumbnail = client.get(result["thumbnail"])
    assert Image.open(io.BytesIO(thumbnail.content)).size == picture(1).size
    again = client.get(result["thumbnail"], headers={"If-None-Match": thumbnail.headers["etag"]})
    assert again.status_code == 304
    assert client.get(f"{BASE}/items/Mar%C3%A7o%20%231%2050%25.jpg").json()["id"] == ODD_NAME


def test_an_items_life(client):
    url = f"{BASE}/items/new/search"
    put = client.put(url, json={"image": in_base64(9), "metadata": {"year": 2020}}).json()
    assert found(client.post(SEARCH, json={"image": in_base64(9), "k": 1})) == ["new/search"]
    assert client.patch(url, json={"metadata": {"tag": "x"}}).json()["metadata"]["year"] == 2020
    listed = client.get(f"{BASE}/items", params={"filter": '{"tag": "x"}'}).json()
    assert listed == {"items": [client.get(url).json()], "next_cursor": None}
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == client.get(put["thumbnail"]).status_code == 404
    assert "new/search" not in found(client.post(SEARCH, json={"image": in_base64(9)}))


def test_batches_and_pages(client):
    puts = [{"id": name, "image": in_base64(5), "metadata": {"set": 1}} for name in "xyz"]
    assert len(client.post(f"{BASE}/items", json={"put": puts}).json()["items"]) == 3
    listing = {"filter": '{"set": 1}', "limit": 2}
    first = client.get(f"{BASE}/items", params=listing).json()
    rest = client.get(f"{BASE}/items", params=listing | {"cursor": first["next_cursor"]}).json()
    named = client.get(f"{BASE}/items", params={"id": list("xyz")}).json()
    assert first["items"] + rest["items"] == named["items"]
    assert client.post(f"{BASE}/items", json={"delete": list("xyz")}).json()["items"] == []


def test_a_listing_may_keep_its_filter_out_of_the_url(client):
    by_body = client.post(f"{BASE}/list", json={"filter": {"folder": "a"}}).json()["items"]
    assert [item["id"] for item in by_body] == ["a/1.png"]


def test_a_batch_answers_as_single_queries_do(client):
    queries = [{"text": f"colour {n}", "k": 2} for n in range(20)]
    queries += [{"image": in_base64(2)}, {"sketch": SQUARE}, {"like": "2.png", "target": "text"}]
    answers = client.post(f"{SEARCH}/batch", json={"queries": queries}).json()["answers"]
    for query, answer in zip(queries, answers, strict=True):
        alone = client.post(SEARCH, json=query).json()["results"]
        assert {each["id"]: each["score"] for each in answer["results"]} == pytest.approx(
            {each["id"]: each["score"] for each in alone}, abs=0.005
        )
    failed = client.post(f"{SEARCH}/batch", json={"queries": [*queries, {"image": "aGk="}]})
    assert failed.status_code == 422 and failed.json()["detail"].startswith("queries.23: ")


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ("{}", 422, "give one of"),
        ("[1]", 422, "request"),
        ("{", 422, "not valid JSON"),
        ('{"text": " "}', 422, "empty"),
        ('{"text": "\\ud83d"}', 422, "not valid JSON"),
        ('{"text": "a", "k": 0}', 422, "Bad k"),
        ('{"text": "a", "kk": 1}', 422, "no such field"),
        ('{"text": "a", "target": "sound"}', 422, "Bad target"),
        ('{"text": "a", "filter": {"colour": 1}}', 422, "the fields are"),
        ('{"text": "a", "cursor": "é"}', 422, "cursor"),
        ('{"image": "aGk=", "sketch": "aGk="}', 422, "one query at a time"),
        ('{"image": "aGk="}', 422, "not a JPEG"),
        ('{"image": "/etc/hostname.png"}', 422, "not base64"),
        ('{"sketch": []}', 422, "no strokes"),
        ('{"sketch": [[[1, 2], [1]]]}', 422, "same length"),
        ('{"sketch": [[[1e308, -1e308], [1, 2]]]}', 422, "finite"),
        ('{"vector": [1, 2]}', 422, "64 numbers"),
        ('{"vector": [NaN]}', 422, "not valid JSON"),
        ('{"like": "nothing"}', 404, "no item"),
    ],
)
def test_bad_input_gets_one_sentence(client, body, status, reason):
    response = client.post(SEARCH, content=body)
    assert response.status_code == status
    assert re.fullmatch(f"[^\n]*{reason}[^\n]*\\.", response.json()["detail"])


def test_a_running_server_follows_the_index_command_without_a_failed_query(client, folder):
    write_files(folder / "photos", {f"more/{n}.png": 50 + n for n in range(300)})
    with ThreadPoolExecutor() as pool:
        for command in (["index", folder / "photos"], ["compact"]):
            running = pool.submit(crosslens, *command, folder / "things")
            while not running.done():
                assert found(client.get(SEARCH, params={"text": "red"}))
            running.result()
    assert found(client.post(SEARCH, json={"image": in_base64(60), "k": 1})) == ["more/10.png"]


def test_descriptions(client, folder):
    assert client.get("/v1/collections").json() == {"collections": [{"name": "things"}]}
    about = client.get(BASE)
    assert "a" in about.json()["fields"]["folder"]["values"]
    assert str(folder.parent) not in about.text
    assert "things" in client.get("/v1/collections/other").json()["detail"]


def test_the_api_documentation_is_whole_and_needs_no_other_host(client):
    document = client.get("/openapi.json")
    for name in re.findall(r"#/components/schemas/([\w-]+)", document.text):
        assert name in document.json()["components"]["schemas"]
    page = client.get("/docs").text
    assert "://" not in page
    assert all(client.get(link).is_success for link in re.findall(r'(?:src|href)="(.+?)"', page))
