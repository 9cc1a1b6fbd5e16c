"""clip-retrieval's and OpenAI's own clients, unmodified, against a real server."""

import base64
import io
import os
import runpy
from importlib.metadata import distribution

import numpy as np
import openai
import pytest
from PIL import Image

from crosslens import Collection
from support import (
    encoded,
    in_base64,
    in_process,
    other_site,
    picture,
    server,
    unit_vectors,
    write_embeddings,
)


@pytest.fixture(scope="module")
def clip_client():
    """Its module alone: the package around it imports 28 others."""
    file = distribution("clip-retrieval").locate_file("clip_retrieval/clip_client.py")
    return runpy.run_path(str(file))


@pytest.fixture(scope="module")
def sites():
    """A host that the server may fetch from, and one that it may not."""
    with other_site(lambda path: (200, {}, encoded(picture(7)))) as (unlisted, asked):
        answers = {
            "/7.png": (200, {}, encoded(picture(7))),
            "/moved": (302, {"Location": "/7.png"}, b""),
            "/away": (302, {"Location": f"{unlisted}/7.png"}, b""),
            "/loop": (302, {"Location": "/loop"}, b""),
            "/huge": (200, {}, bytes(65 << 20)),
        }
        with other_site(lambda path: answers.get(path, (404, {}, b""))) as (listed, _):
            yield listed, unlisted, asked


@pytest.fixture(scope="module")
def client(sixty, sites):
    settings = {"CROSSLENS_API_KEY": "r", "CROSSLENS_FETCH_HOSTS": sites[0].removeprefix("http://")}
    with server(sixty, env=os.environ | settings) as client:
        yield client


@pytest.fixture(scope="module")
def things(sixty):
    with Collection(sixty) as collection:
        yield collection


def ask(clip_client, client, **options):
    url = f"http://user:r@127.0.0.1:{client.base_url.port}/knn-service"
    return clip_client["ClipClient"](url, "things", **options).query


def test_clip_client_on_default_arguments(clip_client, client, things, sites):
    query, file = ask(clip_client, client), things.catalogue.folder.parent / "photos/7.png"
    vector = unit_vectors(1)[0].tolist()
    for theirs, ours in (
        ({"text": "red"}, {"text": "red"}),
        ({"image": str(file)}, {"image": file}),
        ({"image": f"{sites[0]}/moved"}, {"image": file}),
        ({"embedding_input": vector}, {"vector": vector}),
    ):
        rows, expected = query(**theirs), things.search(**ours, k=40, collapse=True).results
        assert 1 < len(rows) < 40  # To the small model, most pictures are near-duplicates.
        assert [(row["id"], row["image_path"]) for row in rows] == [
            (each.number, each.id) for each in expected
        ]
        assert [row["similarity"] for row in rows] == pytest.approx([e.score for e in expected])
    [best, *_] = query(image=str(file))
    assert best["caption"] == "picture 7"
    assert Image.open(io.BytesIO(base64.b64decode(best["image"]))).size == picture(7).size


def test_clip_client_finds_captions(clip_client, client):
    query = ask(clip_client, client, modality=clip_client["Modality"].TEXT, deduplicate=False)
    rows = query(text="picture 31")
    assert len(rows) == 40 and (rows[0]["caption"], rows[0]["image_path"]) == (
        "picture 31",
        "31.png",
    )


def test_only_listed_hosts_are_fetched_from(client, things, sites):
    listed, unlisted, asked = sites
    for url, reason in {
        f"{unlisted}/7.png": "CROSSLENS_FETCH_HOSTS",
        f"{listed}@{unlisted.removeprefix('http://')}/7.png": "CROSSLENS_FETCH_HOSTS",
        f"{listed}/away": "CROSSLENS_FETCH_HOSTS",
        f"{listed}/loop": "redirects",
        f"{listed}/huge": "64 MiB",
        f"{listed}/missing": "404",
        (things.catalogue.folder.parent / "photos/7.png").as_uri(): "http://",
    }.items():
        response = client.post("/knn-service", json={"image_url": url}, auth=("", "r"))
        assert response.status_code == 422 and reason in response.json()["detail"]
    by_default = in_process(things)
    assert by_default.post("/knn-service", json={"image_url": unlisted}).status_code == 422
    assert by_default.post("/v1/embeddings", json={"input": unlisted, "modality": "image"}).is_error
    assert not asked


def test_an_items_own_url_needs_no_fetching(collection, source, sites):
    _, unlisted, asked = sites
    vectors = unit_vectors(4, clusters=2)
    collection.index(write_embeddings(source, vectors, url=[f"{unlisted}/{n}" for n in range(4)]))
    rows = in_process(collection).post("/knn-service", json={"image_url": f"{unlisted}/1"}).json()
    assert rows[0]["url"] == f"{unlisted}/3" and not asked
    assert "image" not in rows[0] and "caption" not in rows[0]


def test_the_openai_client(client, things, sites):
    api = openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="r", max_retries=0)
    [model], backbone = api.models.list(), things.model.backbone
    assert "/" not in model.id

    def embedded(given, **options):
        answer = api.embeddings.create(model="text-embedding-3-small", input=given, **options)
        assert answer.model == model.id
        return np.array([each.embedding for each in answer.data])

    texts = [f"picture {n}" for n in range(30)]
    assert embedded(texts) == pytest.approx(backbone.encode_texts(texts), abs=0.005)
    short = embedded("a", encoding_format="float", dimensions=8)
    assert short == pytest.approx(embedded(["a"])[:, :8])
    pictures = [f"data:image/png;base64,{in_base64(3)}", f"{sites[0]}/7.png"]
    vectors = embedded(pictures, extra_body={"modality": "image"})
    found = [things.search(vector=each.tolist(), k=1).results[0].id for each in vectors]
    assert found == ["3.png", "7.png"]
    for bad in ({"given": [[1, 2]]}, {"given": " "}, {"given": "a", "dimensions": 65}):
        with pytest.raises(openai.BadRequestError):
            embedded(**bad)
    with pytest.raises(openai.AuthenticationError) as refusal:
        api.with_options(api_key="x").models.list()
    assert "Bearer" in refusal.value.body["message"]
