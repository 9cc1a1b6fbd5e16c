"""The real default model, from a first run on, behind a guard against any connection."""

import base64
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image

from crosslens import Collection
from crosslens.corpus.samples import CAPTIONS
from crosslens.models.settings import DEFAULT_MODEL, load_settings
from crosslens.models.weights import find_weights
from support import crosslens, ids, picture, server, write_files

# Python loads this in every process, the converter and any that a library forks among them.
GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.environ["GUARD_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("blocked by the guard")

sys.addaudithook(guard)
"""
TURN = np.linspace(0, 2 * np.pi, 30)
CUP = [
    [[20, 25, 40, 80, 95, 100, 20], [20, 70, 90, 90, 70, 20, 20]],
    [(108 + 14 * np.cos(TURN)).tolist(), (48 + 16 * np.sin(TURN)).tolist()],
    [(60 + 70 * np.cos(TURN)).tolist(), (94 + 10 * np.sin(TURN)).tolist()],
    [[45, 50, 42, 48], [10, 0, -10, -22]],
    [[70, 75, 67, 73], [10, 0, -10, -22]],
]


@pytest.fixture(scope="module")
def weights():
    return find_weights(DEFAULT_MODEL, load_settings().cache)  # The one download.


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, weights):
    """An environment with no CI marker, no opt-out and a new home, as on a user's machine."""
    home = write_files(tmp_path_factory.mktemp("home"), {"sitecustomize.py": GUARD, "log": ""})
    kept = {name: os.environ[name] for name in ("PATH", "CROSSLENS_CACHE")}
    own = {
        "HOME": home,
        "PYTHONPATH": home,
        "GUARD_LOG": home / "log",
        "HF_HUB_CACHE": HF_HUB_CACHE,
    }
    return kept | {name: str(value) for name, value in own.items()}


@pytest.fixture(scope="module")
def demo(tmp_path_factory, guarded):
    folder = tmp_path_factory.mktemp("demo")
    crosslens("samples", folder / "pictures", env=guarded)
    crosslens("index", folder / "pictures", folder / "demo", env=guarded)
    return folder


@pytest.fixture(scope="module")
def samples(demo):
    with Collection(demo / "demo") as collection:
        yield collection


def test_the_guard_blocks_and_records(guarded, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        script = f"import socket; socket.socket().connect({own.getsockname()})"
        env = guarded | {"GUARD_LOG": str(tmp_path / "log")}
        assert subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True
        ).returncode
    assert "socket.connect" in (tmp_path / "log").read_text()


def test_converting_indexing_and_serving_connect_to_nothing(demo, guarded):
    assert (
        "16 unchanged" in crosslens("index", demo / "pictures", demo / "demo", env=guarded).stdout
    )
    found = crosslens("search", demo / "demo", "--text", "cat", "--runtime", "torch", env=guarded)
    assert "chelsea.png" in found.stdout.splitlines()[0]
    rocket = base64.b64encode((demo / "pictures/rocket.jpg").read_bytes()).decode()
    with server(demo / "demo", env=guarded) as client:
        for query, expected in [
            ({"text": "galaxies"}, "hubble_deep_field.jpg"),
            ({"image": rocket, "target": "text"}, "rocket.jpg#0"),
            ({"sketch": CUP}, "coffee.png"),
        ]:
            answer = client.post("/v1/collections/demo/search", json=query).json()
            assert answer["results"][0]["id"] == expected
        route = client.get("/openapi.json").json()["paths"]["/v1/collections/{name}/search"]["post"]
        for example in route["requestBody"]["content"]["application/json"]["examples"].values():
            assert client.post("/v1/collections/demo/search", json=example["value"]).json()[
                "results"
            ]
        if sys.platform == "linux":
            assert "libtorch" not in Path(f"/proc/{client.pid}/maps").read_text()
    assert Path(guarded["GUARD_LOG"]).read_text() == ""
    assert not (Path(guarded["HOME"]) / "intel").exists()  # Where OpenVINO keeps its client id.


def test_vectors_agree_with_open_clip(samples, demo, weights):
    import open_clip
    import torch

    name, texts = f"local-dir:{weights.folder}", ["A red fox, asleep.", "Straße bei Nacht"]
    texts.append(", next to ".join(list(CAPTIONS.values())[:4]))
    model, _, preprocess = open_clip.create_model_and_transforms(name)
    with torch.no_grad():
        for file in ("coffee.png", "rocket.jpg"):
            pixels = preprocess(Image.open(demo / "pictures" / file))[None]
            [best] = samples.search(
                vector=model.eval().encode_image(pixels)[0].tolist(), k=1
            ).results
            assert best.id == file and best.score > 0.995
        expected = model.encode_text(open_clip.get_tokenizer(name)(texts), True).numpy()
    assert np.vecdot(samples.model.backbone.encode_texts(texts), expected).min() > 0.998
    assert samples.info().model.backbone.revision == weights.folder.name


def test_an_open_clip_name_finds_the_same_weights(weights):
    for name in ("ViT-B-16-SigLIP2", "ViT-B-16-SigLIP2/webli", f"hf-hub:{DEFAULT_MODEL}"):
        assert find_weights(name, load_settings().cache).id.fingerprint == weights.id.fingerprint


@pytest.mark.parametrize("text", ["猫", "Katze", "CAT!"])
def test_any_language_or_case_finds_the_cat(samples, text):
    assert ids(samples.search(text=text, k=1)) == ["chelsea.png"]


def test_each_caption_finds_its_picture(samples):
    found = {name: ids(samples.search(text=text, k=2)) for name, text in CAPTIONS.items()}
    assert "cell.png" in found.pop("cell.png")  # A blur, which open_clip too puts second.
    assert [best for best, _ in found.values()] == list(found)


def test_the_answer_says_when_it_was_cut_or_matches_nothing_well(samples):
    long, short, absent = (samples.search(text=text) for text in ("cat " * 200, "cat", "submarine"))
    assert (long.truncated, short.truncated) == (True, False)
    assert (short.weak_match, absent.weak_match) == (False, True)
    assert len(absent.results) == 10


def test_every_kind_of_query_says_whether_it_matches(samples, demo):
    cat, noise = demo / "pictures/chelsea.png", picture(1)
    vector = samples.model.backbone.encode_texts(["cat", "submarine"]).tolist()
    for present, absent in (
        ({"image": cat}, {"image": noise}),
        ({"image": cat, "target": "text"}, {"image": noise, "target": "text"}),
        ({"text": "a tabby cat", "target": "text"}, {"text": "submarine", "target": "text"}),
        ({"vector": vector[0]}, {"vector": vector[1]}),
        ({"image": noise, "text": "cat"}, {"like": "chelsea.png"}),
        ({"text": "cat", "k": 1}, {"text": "cat", "filter": {"file_name": "brick.png"}}),
    ):
        flags = [samples.search(**query).weak_match for query in (present, absent)]
        assert flags == [False, True], present


def test_a_list_of_texts_labels_pictures(demo, tmp_path):
    write_files(tmp_path, {"labels.txt": "a dog\na cat\na rocket"})
    with Collection(tmp_path / "labels", create=True) as labels:
        labels.index(tmp_path / "labels.txt")
        assert ids(labels.search(image=demo / "pictures/chelsea.png", target="text"))[0] == "a cat"
