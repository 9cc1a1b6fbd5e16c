"""How SRCL training splits its data, and what its validation lets through."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from crosslens.models.anchors import Anchors, anchor_tensors
from crosslens.models.arrays import unit
from crosslens.models.bundles import Blend, Heads
from crosslens.models.model import Model
from crosslens.models.training.itm import Itm
from crosslens.models.training.loop import Plan, train
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import owners_of, paired, split_pairs, with_pictures
from crosslens.models.training.srcl_recipe import anchors_of, fit_srcl
from crosslens.models.training.srcl_validation import Trial, choose_blend, gain, mean_figures
from paired_vectors import paired_vectors
from support import unit_vectors


def fit(tiny, data, folder, progress=lambda *_: None, **options):
    options = SrclOptions(**{"epochs": 5, "batch_size": 16} | options)
    return fit_srcl(tiny.backbone.id, data, options, folder, progress)[0]


def text_scores(model, data):
    texts, images = data["text"].vectors, data["image"].vectors
    return model.query("text", "image", texts) @ model.gallery("image", images).T


def mean_ap(scores, data):
    right = data["text"].classes[:, None] == data["image"].classes
    return np.mean([average_precision_score(*each) for each in zip(right, scores, strict=True)])


@settings(max_examples=15)
@given(st.integers(24, 80), st.sampled_from([0, 3, 7]), st.integers(0, 99))
def test_folds_keep_pictures_and_classes_apart(count, classes, seed):
    data = paired_vectors(count, classes, seed)
    folds = split_pairs(data, 3, seed)
    held = np.concatenate([fold.held_out["image"].names for fold in folds])
    assert len(folds) == 3 and sorted(held) == sorted(data["image"].names)
    for fold in folds:
        images = fold.held_out["image"]
        for part in fold.training.values():
            assert not set(part.pictures) & set(images.pictures)
            assert not classes or not set(part.classes) & set(images.classes[fold.is_new])
        assert set(fold.held_out["text"].pictures) == set(images.pictures)


def test_copies_of_a_picture_become_one_and_uncaptioned_ones_are_left_out():
    data = paired_vectors(4)
    data["image"] = replace(data["image"], hashes=np.uint64([7, 8, 7, 9]))
    data["text"] = data["text"].where(np.arange(9))
    merged = paired(data)
    assert merged["image"].names.tolist() == ["0", "1"]
    assert owners_of(merged).tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 0]


def test_anchors_equal_plain_arithmetic():
    own, others, new = unit_vectors(80, 0), unit_vectors(50, 1), unit_vectors(2100, 2)
    tensors = anchor_tensors(own.copy(), np.arange(80) // 2, others, np.arange(50))
    anchors, centre = Anchors(**tensors), own.mean(axis=0)
    cosines = unit(own - centre) @ unit(own - centre).T
    apart = [np.delete(row, [n, n ^ 1]).max() for n, row in enumerate(cosines)]
    nearest = (unit(new - centre) @ unit(own - centre).T).max(axis=1)
    expected = np.interp(nearest, np.percentile(apart, [10, 50]), [0, 1])
    assert np.allclose(anchors.gate(new, (10, 50)), expected, atol=0.01)
    hubness = np.sort(new @ own.T)[:, -16:].mean(axis=1) - tensors["least_hubness"]
    assert np.allclose(anchors.hubness(new), hubness.clip(0), atol=1e-3)
    assert anchors.gate(new[:0]).shape == anchors.hubness(new[:0]).shape == (0,)


def test_the_default_gains_on_trained_classes_and_leaves_far_queries_alone(tiny, tmp_path):
    data, test = paired_vectors(180, 9), paired_vectors(90, 9, seed=1)
    default = Model(tiny.id, tiny.backbone, fit(tiny, data, tmp_path))
    plain = Model(tiny.id, tiny.backbone, fit(tiny, data, tmp_path, plain=True))
    assert mean_ap(text_scores(default, test), test) > mean_ap(text_scores(tiny, test), test) + 0.1
    far = test | {"text": replace(test["text"], vectors=unit_vectors(270))}
    assert np.allclose(text_scores(default, far), text_scores(tiny, far), atol=1e-6)
    assert not np.allclose(text_scores(plain, far), text_scores(tiny, far), atol=0.1)
    assert default.bundle.trained_pictures.tolist() == list(range(180))


def test_a_gain_does_not_excuse_a_loss():
    before = {"trained": 0.5, "new": 0.8}
    assert gain(before, {"trained": 0.9, "new": 0.78}) < gain(before, before) == 0
    assert gain(before, {"trained": 0.6, "new": 0.798}) == pytest.approx(0.049)


def test_validation_measures_what_is_served_and_reranks_only_for_a_gain(tiny, tmp_path):
    [fold] = split_pairs(paired_vectors(360, 12), 1, 0)
    itm, _ = train(lambda: Itm(fold.training), Plan(25, 3e-3, 0, tmp_path / "a"), lambda *_: {})
    useful = itm.tensors()
    harmful = useful | {"fusion.output": -useful["fusion.output"]}
    for fusion, is_on in ((harmful, False), (useful, True)):
        heads = Heads(anchors_of(fold.training) | fusion)
        trials = [Trial(fold, heads, "text", by_class=False)]
        blend = choose_blend(trials, mean_figures(trials, Blend()), heads)
        assert bool(blend.rerank) == is_on

    bundle = fit(tiny, fold.training, tmp_path, plain=True, epochs=1)
    heads = Heads(bundle.heads.tensors | heads.tensors)
    blend = Blend(latent=0.3, familiarity=0.05, hubness=0.5, rerank=0.02, gate=(1, 25))
    manifest = bundle.manifest.model_copy(update={"blends": {"text>image": blend}})
    model = Model(tiny.id, tiny.backbone, replace(bundle, manifest=manifest, heads=heads))
    texts, images = fold.held_out["text"], fold.held_out["image"]
    ranks, served = [], text_scores(model, fold.held_out)
    for text, picture, scores in zip(texts.vectors, owners_of(fold.held_out), served, strict=True):
        top = np.argsort(-scores)[: model.rerank_depth("text", "image")]
        scores[top] = model.rerank("text", "image", text, images.vectors[top], scores[top])
        ranks.append((scores >= scores[picture]).sum())
    of_new = np.array(ranks)[fold.is_new[owners_of(fold.held_out)]]
    figures = mean_figures([Trial(fold, heads, "text", by_class=False)], blend)
    assert figures["new classes, mixed gallery, MRR"] == pytest.approx(np.mean(1 / of_new))


def test_an_interruption_in_the_second_stage_resumes_to_the_same_bundle(tiny, tmp_path):
    data, epochs = paired_vectors(30), []

    def interrupt(done, _):
        if done == 8:
            raise KeyboardInterrupt

    whole = fit(tiny, data, tmp_path / "a", plain=True)
    with pytest.raises(KeyboardInterrupt):
        fit(tiny, data, tmp_path / "b", interrupt, plain=True)
    resumed = fit(tiny, data, tmp_path / "b", lambda done, _: epochs.append(done), plain=True)
    assert epochs[:3] == [8, 9, 10]
    np.testing.assert_equal(resumed.heads.tensors, whole.heads.tensors)
    fewer = with_pictures(data, np.arange(30) > 0)
    for other, changes in ((data, {"loss": "infonce"}), (data, {"loss": "masking"}), (fewer, {})):
        tensors = fit(tiny, other, tmp_path / "b", plain=True, **changes).heads.tensors
        assert not np.allclose(tensors["text.output"], whole.heads.tensors["text.output"])
