"""Train without labels, then search and probe with the bundle, on the small model."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from crosslens import Collection, InputError, ModelError
from crosslens.corpus.pictures import decode_picture, make_thumbnail
from crosslens.corpus.sketches import scribbles
from crosslens.evaluation import probe
from crosslens.models.bundles import read_bundle
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import load_settings
from crosslens.training.moco import train_moco
from made_videos import footage, scene, write_video
from support import crosslens, crosslens_json, encoded, ids, picture, write_files

SMALL = {"encoder": "test_byobnet", "side": 48}


def write_classes(folder, seed, count):
    """Three patterns of colours, under noise."""
    random = np.random.default_rng(seed)
    for number, name in enumerate(["ant", "bee", "cow"]):
        for n in range(count):
            noisy = np.asarray(picture(number)) + random.normal(0, 50, (36, 48, 3))
            pixels = Image.fromarray(noisy.clip(0, 255).astype("u1"))
            write_files(folder, {f"{name}/{n}.png": encoded(pixels)})
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Pictures and videos together, with a copy, a damaged file and a caption among them."""
    folder = write_classes(tmp_path_factory.mktemp("data"), 0, 8)
    for n in range(4):
        write_video(folder / f"dog/{n}.mp4", footage(scene(n // 2, (96, 64)), n, 1.5, 8), 8)
    copy = (folder / "ant/0.png").read_bytes()
    return write_files(folder, {"ant/copy.png": copy, "bee/cut.mp4": "no", "bee/0.txt": "a bee"})


@pytest.fixture(scope="module")
def bundles(data, tiny, tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    options = ["--model", tiny_folder, "--epochs", 4, "--batch-size", 9, "--blend", 0.5]
    small = ["--encoder", "test_byobnet", "--side", 48]
    run = crosslens("train", "moco", data, "--out", folder / "encoder", *small, *options)
    assert "4 epochs on 28 items" in run.stdout and "Skipped 'bee/cut.mp4'" in run.stderr
    train_moco(data, folder / "head", model=tiny_folder, epochs=4, blend=0.5, preset="simclr")
    return folder


def loaded(bundle):
    return load_model(find_model(str(bundle), load_settings()), load_settings())


@pytest.mark.parametrize("kind", ["head", "encoder"])
def test_a_bundle_changes_picture_and_video_search_and_no_other(
    data, bundles, collection, tmp_path, kind
):
    def scores(searched, **query):
        return {each.id: each.score for each in searched.search(k=50, **query).results}

    collection.index(data)
    with Collection(tmp_path / "trained", model=bundles / kind, create=True) as trained:
        trained.index(data)
        for query in ({"text": "a cow"}, {"sketch": encoded(next(iter(scribbles(1))))}):
            for target in ("image", "video"):
                before, after = (scores(c, target=target, **query) for c in (collection, trained))
                assert after == pytest.approx(before, abs=2e-3)
        before, after = (scores(each, image=data / "cow/1.png") for each in (collection, trained))
        assert ids(trained.search(like="dog/2.mp4", target="video"))[0] == "dog/3.mp4"
    model = loaded(bundles / kind)
    pixels = [decode_picture((data / name).read_bytes()).pixels for name in ("cow/1.png", *after)]
    vectors = model.backbone.encode_pictures(pixels)
    latent = model.gallery("image", vectors, list(map(make_thumbnail, pixels)))[:, 64:]
    learned = latent[1:] @ latent[0]
    assert learned.min() < 0 and learned.max() == pytest.approx(1, abs=1e-3)
    expected = (np.array([before[name] for name in after]) + 0.5 * learned) / np.hypot(1, 0.5)
    np.testing.assert_allclose(list(after.values()), expected, atol=0.01)


def test_an_interrupted_run_resumes_and_a_collection_trains_as_its_source_does(
    data, bundles, collection, tiny_folder, tmp_path
):
    def progress(epoch, total):
        epochs.append(epoch)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt

    collection.index(data)
    epochs, options = [], SMALL | {"epochs": 4, "batch_size": 9, "model": tiny_folder}
    with pytest.raises(KeyboardInterrupt):
        train_moco(data, tmp_path / "a", training_progress=progress, **options)
    # Where 0.2.0 leaves it, so that an upgrade loses no run.
    assert [each.suffix for each in (tmp_path / ".a.checkpoints").iterdir()] == [".safetensors"]
    train_moco(data, tmp_path / "a", training_progress=progress, **options)
    assert epochs == [1, 2, 3, 3, 4] and not list(tmp_path.glob(".a*"))
    train_moco(tmp_path / "things", tmp_path / "b", **options)
    unbroken, resumed, other = map(read_bundle, (bundles / "encoder", *tmp_path.glob("[ab]")))
    assert unbroken.manifest.heads_sha256 in {
        each.manifest.heads_sha256 for each in (resumed, other)
    }
    assert set(resumed.trained_pictures) == set(other.trained_pictures)


def test_probes_compare_models_and_never_test_on_what_they_fitted(
    data, bundles, tiny_folder, tmp_path, caplog
):
    models = [tiny_folder, bundles / "head", bundles / "encoder"]
    found = crosslens_json("evaluate", data, "--probe", "linear", "knn", "--model", *models)
    assert (found["classes"], found["training_items"], found["test_items"]) == (4, 21, 7)
    for scores in found["models"].values():
        assert min(scores["linear"]["value"], scores["knn"]["value"]) > 80
    assert scores["linear"]["difference"] is not None

    test = write_classes(tmp_path / "test", 1, 4)
    shutil.copy(data / "ant/1.png", test / "ant/known.png")
    (test / "bee/0.png").rename(test / "cow/mislabelled.png")
    train_moco(data, tmp_path / "start", model=tiny_folder, epochs=0, **SMALL)
    methods = ["linear", "finetune"]
    result = probe(test, [tmp_path / "start"], train=data, methods=methods, epochs=40)
    assert (result.training_items, result.test_items) == (28, 12)
    assert "Left out 1 test items" in caplog.text
    for score in result.models[str(tmp_path / "start")].values():
        assert score.value == pytest.approx(100 * 11 / 12)


def test_probes_say_what_they_lack(data, bundles, tiny_folder, source, caplog):
    with pytest.raises(InputError, match=r"Fine-tuning needs .* and .*head is not one"):
        probe(data, [bundles / "head"], methods=["finetune"])
    with pytest.raises(InputError, match="class folders"):
        probe(write_files(source / "flat", {"a.png": 1}), [tiny_folder])
    with pytest.raises(InputError, match="no example of the class 'eel'"):
        probe(write_files(source / "other", {"eel/a.png": 9}), [tiny_folder], train=data)
    with pytest.raises(InputError, match="No item is left to test on"):
        probe(data, [tiny_folder], train=data)
    probe(data, [bundles / "head"], methods=["knn"])
    assert "was trained on 7 of the test items" in caplog.text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (SMALL, "at least 2 different pictures or videos, and could read 1"),
        ({}, "at least 2 different"),
        ({"preset": "simclr", "batch_size": 1}, "a batch of one holds no negatives"),
        ({"pretrained": True}, "--pretrained needs --encoder"),
        ({"encoder": "hf-hub:someone/model"}, "Bad encoder"),
        ({"encoder": "resnet19"}, "no architecture named 'resnet19'"),
        ({"encoder": "vit_tiny_patch16_224"}, "name a convolutional network"),
    ],
)
def test_what_cannot_train_is_refused_with_its_cause(tiny_folder, source, options, reason):
    write_files(source, {"a.png": 1, "b.png": 1})
    with pytest.raises((InputError, ModelError), match=reason):
        train_moco(source, source.parent / "out", model=tiny_folder, **options)
    assert [each.name for each in source.parent.iterdir()] == [source.name]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"architecture": "local-dir:."}, "not a whole crosslens bundle"),
        ({"architecture": "test_resnet"}, "do not fit"),
        ({"dimension": 7}, "do not fit"),
    ],
)
def test_a_bundle_names_nothing_but_the_architecture_of_its_weights(
    bundles, tmp_path, change, reason
):
    copy = shutil.copytree(bundles / "encoder", tmp_path / "copy")
    manifest = json.loads((copy / "bundle.json").read_text())
    manifest["encoder"] |= change
    write_files(copy, {"bundle.json": json.dumps(manifest)})
    with pytest.raises(ModelError, match=reason):
        loaded(copy).gallery("image", np.ones((1, 64), "f4"), [make_thumbnail(picture(0))])
