"""Train adapters and towers on the small model, and serve what comes out."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file, save

import tiny_models
from crosslens import Collection, InputError, ModelError, evaluate, train_lcale
from crosslens.index.datasets import encode_data, read_data
from crosslens.index.entries import no_progress
from crosslens.models.bundles import Blend, Heads, read_bundle
from crosslens.models.fusion import RERANK_DEPTH, fusion_shapes
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import load_settings
from crosslens.models.sketch_head import shipped_name
from crosslens.models.training import srcl_validation
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.tower_tuning import FrozenTowers, TowerChanges
from crosslens.training.srcl import train_srcl
from support import (
    DIMENSION,
    all_pages,
    crosslens,
    encoded,
    ids,
    picture,
    unit_vectors,
    write_embeddings,
    write_files,
)

CLASSES = ["ant", "bee", "cow", "dog", "eel", "fox"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each class is one noisy pattern of colours, with its own word."""
    random, files = np.random.default_rng(0), {}
    for seed, name in enumerate(CLASSES):
        for n in range(9):
            noisy = (np.asarray(picture(seed)) + random.normal(0, 40, (36, 48, 3))).clip(0, 255)
            files[f"{name}/{n}.png"] = encoded(Image.fromarray(noisy.astype("u1")))
            files[f"{name}/{n}.txt"] = f"{name * 6} {n}"
    return write_files(tmp_path_factory.mktemp("captioned"), files)


@pytest.fixture(scope="module")
def adapters(data, tiny, tiny_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapters") / "bundle"
    options = ["--model", tiny_folder, "--batch-size", 8, "--epochs", 5, "--rerank"]
    printed = crosslens("train", "srcl", data, "--out", out, *options).stdout
    assert "text to image: trained" in printed and "for new classes" in printed
    assert [each.name for each in out.parent.iterdir()] == ["bundle"]
    return out


@pytest.fixture(scope="module")
def with_reranker(adapters, tmp_path_factory):
    """Every term is on, with a fusion network of random weights."""
    bundle, random = read_bundle(adapters), np.random.default_rng(0)
    shapes = fusion_shapes(DIMENSION).items()
    fusion = {f"fusion.{name}": random.normal(size=shape).astype("f4") for name, shape in shapes}
    blend = Blend(latent=0.2, familiarity=0.02, hubness=0.5, rerank=0.01, gate=(1, 10))
    bundle.manifest.blends = {"text>image": blend, "image>text": blend}
    out = tmp_path_factory.mktemp("reranking")
    replace(bundle, heads=Heads(bundle.heads.tensors | fusion)).write(out)
    return out


def test_adapters_gain_and_serve_without_torch(data, adapters, tiny_folder, tmp_path):
    for task in evaluate(data, [tiny_folder, adapters]).tasks:
        gained = task.models[str(adapters)].metrics["mAP@all"].difference
        assert gained == 0 if task.query == task.target else gained > 15
    assert read_bundle(adapters).manifest.classes == CLASSES
    script = """if True:
        import sys, crosslens
        with crosslens.Collection(sys.argv[1], model=sys.argv[2], create=True) as collection:
            collection.index(sys.argv[3])
            assert collection.search(text="cow" * 6 + " 1").results[0].id.startswith("cow/")
        assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "c", adapters, data], check=True)


def test_reranking_reorders_only_the_top_and_pages_do_not_repeat(data, with_reranker, tmp_path):
    with Collection(tmp_path / "c", model=with_reranker, create=True) as collection:
        collection.index(data)
        for query in ({"text": "cow" * 6 + " 1"}, {"like": "cow/1.png", "target": "text"}):
            answer = collection.search(**query, k=54)
            on, off = ids(answer), ids(collection.search(**query, k=54, rerank=False))
            assert on != off and on[RERANK_DEPTH:] == off[RERANK_DEPTH:]
            assert (np.diff([each.score for each in answer.results]) <= 0).all()
            assert [each for page in all_pages(collection, **query, k=7) for each in page] == on


@pytest.mark.parametrize(
    ("name", "tensor", "reason"),
    [
        ("text.output", None, "text.output is missing"),
        ("image.hidden_bias", np.zeros(1, "f4"), "image.hidden_bias has the wrong shape"),
        ("anchors.text.vectors", unit_vectors(3)[:, :9].copy(), "vectors has the wrong shape"),
        ("anchors.image.closeness", np.full(101, np.nan, "f4"), "does not hold finite floats"),
        ("fusion.hidden", None, "fusion.hidden is missing"),
        ("trained_pictures", None, "trained_pictures is missing"),
        (None, None, "does not hold a bundle's tensors"),
    ],
)
def test_foreign_tensors_are_refused_by_name(with_reranker, tmp_path, name, tensor, reason):
    copy = shutil.copytree(with_reranker, tmp_path / "foreign")
    tensors = load_file(copy / "heads.safetensors") | {name: tensor}
    heads = save({key: each for key, each in tensors.items() if each is not None}) if name else b"?"
    manifest = json.loads((copy / "bundle.json").read_text())
    manifest["heads_sha256"] = hashlib.sha256(heads).hexdigest()
    write_files(copy, {"heads.safetensors": heads, "bundle.json": json.dumps(manifest)})
    with pytest.raises(ModelError, match=f"foreign/heads.safetensors.*{reason}"):
        Collection(tmp_path / "c", model=copy, create=True)
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "at least 24 different pictures with captions.*found 1"),
        ({"plain": True, "rerank": True}, "needs validation"),
        ({"mask_rate": 0.3}, "mask_rate applies only to the masking loss"),
        ({"tune": "some"}, "Bad tune"),
    ],
)
def test_what_cannot_train_says_why(tiny, tiny_folder, source, tmp_path, options, reason):
    copies = {f"{n}.{end}": each for n in range(30) for end, each in (("png", 1), ("txt", "one"))}
    with pytest.raises(InputError, match=reason):
        train_srcl(write_files(source, copies), tmp_path / "out", model=tiny_folder, **options)


def test_towers_cannot_be_tuned_on_vectors_alone(tiny, tiny_folder, source, tmp_path):
    captions = [f"thing {n}" for n in range(30)]
    write_embeddings(source, unit_vectors(30), caption=captions)
    with pytest.raises(InputError, match="none for their captions"):
        train_srcl(source, tmp_path / "out", model=tiny_folder)
    write_embeddings(source, unit_vectors(30), 0, unit_vectors(30, 1), caption=captions)
    with pytest.raises(InputError, match="needs the pictures themselves, and 30"):
        train_srcl(source, tmp_path / "out", model=tiny_folder, tune="lora")


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (tiny_models.write_siglip_style, {"tune": "lora"}),
        (tiny_models.write_clip_style, {"tune": "last", "blocks": 1}),
        (tiny_models.write_siglip_style, {"tune": "all"}),
    ],
)
def test_merged_towers_equal_the_trained_ones(data, tmp_path, write, options):
    settings, folder = load_settings(runtime="torch"), write(tmp_path / "base")
    backbone = load_model(find_model(str(folder), settings), settings).backbone
    examples = encode_data(read_data(data), backbone, no_progress)
    frozen = FrozenTowers(backbone, settings, lambda name: (data / name).read_bytes())
    changes = TowerChanges(frozen, SrclOptions(**options))
    for modality, each in examples.items():
        assert np.allclose(changes.encode(modality, each, 64), each.vectors, atol=1e-3)
    with torch.no_grad():
        for each in changes.parameters():
            each += 0.05 * torch.randn_like(each)
    changes.share = 0.5
    merged = frozen.write_merged(changes, tmp_path / "merged")
    assert shipped_name(merged) == shipped_name(backbone.id)
    tuned = load_model(find_model(merged.name, settings), settings).backbone
    for modality, each in encode_data(read_data(data), tuned, no_progress).items():
        assert np.allclose(changes.encode(modality, each, 64), each.vectors, atol=1e-3)
        assert not np.allclose(examples[modality].vectors, each.vectors, atol=0.01)
    old, new = (
        load_file(each / "open_clip_model.safetensors") for each in (folder, tmp_path / "merged")
    )
    changed = {name: new[name] - old[name] for name in old if (new[name] != old[name]).any()}
    if options["tune"] == "lora":
        assert {np.linalg.matrix_rank(each, tol=1e-4) for each in changed.values()} == {8}
    elif options["tune"] == "last":
        assert set(changed) == {name for name in old if ".resblocks.1." in name}
    else:
        assert set(old) - set(changed) == {"logit_scale"}


@pytest.mark.parametrize("allowed_loss", [-1, 1])
def test_validation_decides_whether_a_fine_tune_is_kept(
    data, tiny, tiny_folder, tmp_path, monkeypatch, allowed_loss
):
    monkeypatch.setattr(srcl_validation, "ALLOWED_LOSS", allowed_loss)
    options = {"tune": "lora", "epochs": 2, "learning_rate": 3e-3, "batch_size": 8}
    manifest = train_srcl(data, tmp_path / "b", model=tiny_folder, mixed_precision=True, **options)
    kept = allowed_loss > 0
    assert bool(manifest.training["tower_share"]) == (tmp_path / "b/backbone").exists() == kept
    assert (manifest.backbone.fingerprint != tiny.backbone.id.fingerprint) == kept
    for figures in manifest.training["validation"].values():
        old, new = figures["trained classes, own gallery, mAP"]
        assert new > old if kept else new == old


def test_a_collection_outlives_a_bundle_with_its_own_towers(data, tiny, tiny_folder, tmp_path):
    options = {"tune": "all", "epochs": 6, "batch_size": 8, "accumulate": 2, "learning_rate": 1e-3}
    bundle = tmp_path / "bundle"
    manifest = train_srcl(data, bundle, model=tiny_folder, plain=True, queue=0, **options)
    assert manifest.backbone.fingerprint != manifest.backbone.tuned_from == tiny.id.fingerprints[0]
    moved = bundle.rename(tmp_path / "moved")
    with Collection(tmp_path / "c", model=moved, runtime="torch", create=True) as collection:
        collection.index(data)

    with (moved / "backbone/open_clip_model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"oops")
    with pytest.raises(ModelError, match="moved/backbone is damaged"):
        Collection(tmp_path / "d", model=moved, create=True)
    shutil.rmtree(moved / "backbone")
    with pytest.raises(ModelError, match="moved has lost backbone/"):
        Collection(tmp_path / "d", model=moved, create=True)

    env = os.environ | {"CROSSLENS_CACHE": str(tmp_path / "empty")}
    found = crosslens(
        "search", tmp_path / "c", "--text", "cow" * 6 + " 1", "-k", 5, "--json", env=env
    )
    assert {each["id"][:3] for each in json.loads(found.stdout)["results"]} == {"cow"}
    assert list((tmp_path / "empty").rglob("*.blob"))
    on_top = train_lcale(tmp_path / "c", tmp_path / "next", runtime="torch", epochs=1, blend=0.1)
    assert (
        read_bundle(tmp_path / "next").manifest.backbone.fingerprint == on_top.backbone.fingerprint
    )
    assert on_top.backbone.fingerprint == manifest.backbone.fingerprint
