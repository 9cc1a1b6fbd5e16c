"""Every released format keeps opening. `tests/formats/` has a small example of each."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from crosslens import Collection, StorageError
from crosslens.models.bundles import read_bundle
from support import item_ids, unit_vectors

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=sorted(FORMATS.glob("collection-*")), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


def test_it_opens_whole(folder):
    with Collection(folder) as old:
        pictures_and_texts = [each for each in item_ids(old) if each != "films/film.mp4"]
        assert pictures_and_texts == ["a/1.png", "a/2.png", "label", "upload"]
        first = old.get("a/1.png")
        assert (first.texts, first.metadata["stars"], first.source) == (["one"], 5, "photos")
        assert [item.id for item in old.items({"folder": "a"})] == ["a/1.png", "a/2.png"]
        assert old.thumbnail("upload").startswith(b"\xff\xd8")
        with old.views.read() as (db, view):
            assert db.execute("SELECT id FROM tombstones").fetchall() == [("deleted.png",)]
            shelf = view.shelves["image"]
            assert shelf.index and shelf.everything.count == 3
            query = shelf.vectors.read(shelf.rows[:1])[0]
            assert np.isclose(shelf.rank(query, 1, shelf.everything).scores[0], query @ query)


def test_format_2_keeps_its_video_and_its_previous_model(tmp_path):
    with Collection(shutil.copytree(FORMATS / "collection-2", tmp_path / "old")) as old:
        assert read_bundle(old.info().model.bundle.copy_in(old.catalogue.folder)).manifest.blends
        assert old.thumbnail("films/film.mp4", 1) != old.thumbnail("films/film.mp4", 3)
        assert old.rollback().model.bundle is None
        with old.views.read() as (db, view):
            assert view.shelves["video"].indexed == view.shelves["video"].everything.count > 1
            assert db.execute("SELECT count(*) FROM fingerprints").fetchone() == (1,)


def test_a_later_format_is_refused_by_its_version(folder):
    with closing(sqlite3.connect(folder / "catalogue.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="format version 99"):
        Collection(folder)


@pytest.mark.parametrize("bundle", sorted(FORMATS.glob("bundle-*")), ids=lambda path: path.name)
def test_a_bundle_opens_whole(bundle):
    old = read_bundle(bundle)
    assert old.manifest.blends["sketch>image"].latent == 0.1
    for modality in ("image", "text", "sketch"):
        assert np.allclose(np.linalg.norm(old.heads.latent(modality, unit_vectors(3)), axis=1), 1)


def test_its_first_write_brings_it_to_todays_schema(folder, collection):
    def tables(opened):
        with opened.catalogue.read() as db:
            names = db.execute("SELECT name FROM sqlite_schema ORDER BY name").fetchall()
            return {name: db.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in names}

    with Collection(folder) as old:
        old.patch("upload", {"new": True})
        assert tables(old) == tables(collection)
        assert old.info().format_version == collection.info().format_version
    test_it_opens_whole(folder)
