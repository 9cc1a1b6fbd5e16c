import shutil

import pytest

import tiny_models
from crosslens import Collection, ModelError
from crosslens.models import weights
from crosslens.models.weights import find_weights
from support import picture


def test_other_weights_of_the_same_width_are_refused_naming_both(collection, tiny_folder, tmp_path):
    other = tiny_models.write_siglip_style(tmp_path / "other", seed=1)
    with pytest.raises(ModelError) as refusal:
        Collection(collection.catalogue.folder, model=other)
    assert str(tiny_folder) in str(refusal.value) and str(other) in str(refusal.value)


def test_the_same_weights_are_accepted_from_another_folder(collection, tiny_folder, tmp_path):
    collection.put("a", image=picture(1))
    moved = shutil.copytree(tiny_folder, tmp_path / "moved")
    with Collection(collection.catalogue.folder, model=moved) as again:
        assert again.search(image=picture(1)).results[0].score > 0.999


def test_weights_overwritten_in_place_are_noticed(tmp_path):
    folder = tiny_models.write_siglip_style(tmp_path / "model", seed=2)
    Collection(tmp_path / "c", model=folder, runtime="torch", create=True).close()
    tiny_models.write_siglip_style(folder, seed=3)
    with pytest.raises(ModelError, match="but that is now"):
        Collection(tmp_path / "c").search(text="a dog")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("./nowhere", "does not exist"),
        ("my-bundel", "not a folder, an open_clip name or a hub id"),
        (".", "is not a model"),
        ("ViT-B-32", "ViT-B-32/TAG.*openai"),
    ],
)
def test_a_bad_name_says_what_is_wanted(name, reason, tmp_path):
    with pytest.raises(ModelError, match=reason):
        find_weights(name, tmp_path)


def test_a_repository_without_a_configuration_gets_open_clips(tmp_path, monkeypatch):
    snapshot = tmp_path / "0123abc"
    snapshot.mkdir()
    (snapshot / "open_clip_pytorch_model.bin").write_bytes(b"weights")
    monkeypatch.setattr(weights, "_cached_snapshot", lambda *arguments: None)
    monkeypatch.setattr(weights, "_download", lambda *arguments: snapshot)
    found = find_weights("ViT-B-32/openai", tmp_path / "cache")
    assert found.id.revision == "0123abc"
    assert '"quick_gelu": true' in (found.folder / "open_clip_config.json").read_text()
