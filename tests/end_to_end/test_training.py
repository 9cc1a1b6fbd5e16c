"""Train, evaluate, index and search with a bundle, on the small model."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from crosslens import Collection, InputError, ModelError, evaluate, train_lcale
from crosslens.corpus.sketches import scribbles
from crosslens.index.datasets import read_data
from support import crosslens, crosslens_json, encoded, ids, picture, write_files

CLASSES = ["ant", "bee", "cow", "dog", "eel", "fox"]


def write_data(folder, classes=CLASSES):
    """Each class is one pattern of colours and one scribble, both with some noise."""
    random = np.random.default_rng(0)
    for seed, (name, drawing) in enumerate(zip(classes, scribbles(6), strict=False)):
        for n in range(8):
            noisy = np.asarray(picture(seed)) + random.normal(0, 60, (36, 48, 3))
            sketch = drawing.rotate(random.uniform(-6, 6), fillcolor="white")
            files = {
                f"photo/{name}/{n}.png": encoded(Image.fromarray(noisy.clip(0, 255).astype("u1"))),
                f"photo/{name}/{n}.txt": f"{name * 3} <i>{n}",
                f"sketch/{name.upper()}/{n}-1.png": encoded(sketch),
            }
            write_files(folder, files)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def bundle(data, tiny, tiny_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "bundle"
    options = ["--model", tiny_folder, "--batch-size", 8, "--latent-only"]
    crosslens("train", "lcale", data, "--out", out, *options)
    return out


def test_all_three_modalities_meet_in_one_latent_space(data, bundle, tiny_folder, tmp_path):
    report = tmp_path / "report.html"
    tasks = crosslens_json("evaluate", data, "--model", tiny_folder, bundle, "--html", report)[
        "tasks"
    ]
    assert [task["query"] for task in tasks] == ["text", "image", "sketch", "image"]
    for task in tasks[:3]:
        score = task["models"][str(bundle)]["metrics"]["mAP@all"]
        assert score["value"] > 85 and score["difference_interval"][0] > 20
    page = report.read_text()
    assert "data:image/jpeg" in page and "&lt;i&gt;" in page and "://" not in page
    with (bundle / "losses.csv").open() as file:
        rebuilding = [float(row["reconstruction"]) for row in csv.DictReader(file)]
    assert rebuilding[-1] < rebuilding[0] / 2


def test_evaluation_equals_searching_a_collection(data, bundle, tmp_path):
    with Collection(tmp_path / "c", model=bundle, create=True) as collection:
        collection.index(data / "photo")
        precisions, own_first = [], []
        for item in collection.items():
            found = ids(collection.search(like=f"{item.id}#0", k=48))
            right = [name[:3] == item.id[:3] for name in found]
            precisions.append(average_precision_score(right, -np.arange(48)))
            own_first.append(found[0] == item.id)
    [result] = evaluate(tmp_path / "c").tasks[0].models.values()
    assert result.metrics["mAP@all"].value == pytest.approx(100 * np.mean(precisions))
    assert result.metrics["R@1"].value == pytest.approx(100 * np.mean(own_first))


def test_a_collection_outlives_its_bundle_and_refuses_another_model(
    data, bundle, tiny_folder, tmp_path
):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    crosslens("index", data / "photo", tmp_path / "c", "--model", copy)
    shutil.rmtree(copy)
    with Collection(tmp_path / "c") as collection:
        collection.delete("ant/0.png")
        collection.compact()
        collection.backup(tmp_path / "backup")
    with Collection(tmp_path / "backup") as restored:
        for query in (
            {"text": "cowcowcow <i>1"},
            {"image": data / "photo/cow/1.png", "target": "text"},
            {"sketch": data / "sketch/COW/1-1.png"},
        ):
            assert ids(restored.search(**query))[0].startswith("cow/")
    with pytest.raises(ModelError, match="copy"):
        Collection(tmp_path / "c", model=tiny_folder)


def test_validation_chooses_and_an_untrained_modality_is_untouched(
    tiny, tiny_folder, data, tmp_path
):
    four = write_data(tmp_path / "four", CLASSES[:4])
    options = {"model": tiny_folder, "modalities": ["sketch"], "epochs": 10, "batch_size": 8}
    manifest = train_lcale(four, tmp_path / "a", **options)
    assert manifest.training["epoch"] in (5, 10)
    assert list(manifest.training["validation"]) == ["sketch>image"]
    train_lcale(four, tmp_path / "b", **options)
    assert len({(tmp_path / name / "heads.safetensors").read_bytes() for name in "ab"}) == 1
    tasks = evaluate(data, [tiny_folder, tmp_path / "a"]).tasks
    sizes = [(task.classes, task.queries, task.gallery_size) for task in tasks[:4]]
    assert sizes == [("seen", 32, 32), ("seen", 32, 48), ("unseen", 16, 16), ("unseen", 16, 48)]
    for task in (task for task in tasks if task.query != "sketch"):
        assert {each.difference for each in task.models[str(tmp_path / "a")].metrics.values()} == {
            0
        }


def test_a_collection_is_measured_without_its_files(collection, tmp_path, monkeypatch):
    collection.index(write_data(tmp_path / "data", CLASSES[:2]) / "photo")
    (tmp_path / "data/photo/ant/0.png").unlink()
    (tmp_path / "data/photo/ant/1.png").write_bytes(encoded(picture(99)))
    reads = {each.id: each.read for each in read_data(tmp_path / "things").photos}
    assert reads["ant/2.png"]() == (tmp_path / "data/photo/ant/2.png").read_bytes()
    for name in ("ant/0.png", "ant/1.png"):
        with pytest.raises(InputError, match="missing, or has changed"):
            reads[name]()
    shutil.rmtree(tmp_path / "data/photo/ant")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert evaluate("~/things", html="~/report.html").tasks[0].gallery_size == 16
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("address", ["s3://bucket/data", Path("s3://bucket/data")])
def test_an_object_store_must_be_indexed_first(address):
    with pytest.raises(InputError, match="index it, and give the collection"):
        evaluate(address)


@pytest.mark.parametrize(
    ("files", "options", "reason"),
    [
        (["photo/a/1.png", "sketch/a/1.png"], {}, "at least 3 classes.*found 'a'"),
        ([f"photo/{name}/1.png" for name in "abc"], {}, "needs photos with sketches"),
        ([f"photo/{name}/1.png" for name in "abc"], {"modalities": ["text"]}, "no captions"),
        (
            [
                *(f"photo/{name}/1.png" for name in "abc"),
                *(f"sketch/{name}/1.png" for name in "abx"),
            ],
            {},
            "sketches but no photos: 'x'.*no sketches: 'c'",
        ),
        (["photo/a/1.png"], {"epochs": 0}, "Bad epochs"),
    ],
)
def test_data_that_cannot_train_says_what_is_missing(source, tmp_path, files, options, reason):
    with pytest.raises(InputError, match=reason):
        train_lcale(write_files(source, dict.fromkeys(files, 1)), tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("heads.safetensors", "cut", "heads.safetensors is damaged"),
        ("bundle.json", "[]", "not a whole"),
        ("bundle.json", json.dumps({"format_version": 9}), "format version 9"),
    ],
)
def test_a_damaged_bundle_is_refused_by_name(bundle, tmp_path, file, content, reason):
    copy = write_files(shutil.copytree(bundle, tmp_path / "copy"), {file: content})
    with pytest.raises(ModelError, match=reason):
        Collection(tmp_path / "c", model=copy, create=True)
