import os
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import ExifTags, Image

from crosslens import Collection, InputError, ModelError, StorageError
from crosslens.index import sync
from support import encoded, ids, item_ids, picture, unit_vectors, write_embeddings, write_files


def numbered(count, folder=""):
    return {f"{folder}{number:02}.png": 100 + number for number in range(count)}


def test_a_bad_file_is_named_and_every_vector_stays_with_its_own(collection, source):
    good = numbered(12)
    write_files(source, good | {"03-cut.png": encoded(picture(1))[:70], "07-empty.jpg": b""})
    report = collection.index(source)
    assert report.added == 12
    assert "damaged" in report.skipped["03-cut.png"] and "empty" in report.skipped["07-empty.jpg"]
    for name in good:
        assert ids(collection.search(image=source / name, k=1)) == [name]


def test_add_edit_rename_and_delete_encode_two_pictures(collection, source):
    collection.index(write_files(source, numbered(4)))
    number = collection.patch("01.png", {"stars": 5}).number
    write_files(source, {"new.png": 1, "00.png": 2})
    (source / "01.png").rename(source / "moved.png")
    (source / "02.png").unlink()
    report = collection.index(source)
    assert (report.added, report.updated, report.renamed, report.removed) == (1, 1, 1, 1)
    assert report.pictures_encoded == 2
    assert item_ids(collection) == ["00.png", "03.png", "moved.png", "new.png"]
    moved = collection.get("moved.png")
    assert (moved.number, moved.metadata["stars"], moved.metadata["file_name"]) == (
        number,
        5,
        "moved.png",
    )
    assert ids(collection.search(image=picture(2), k=1)) == ["00.png"]
    assert collection.index(source).unchanged == 4


def test_an_edit_that_keeps_size_and_time_is_seen(collection, source):
    collection.index(write_files(source, {"a.bmp": encoded(picture(1), "BMP")}))
    before = (source / "a.bmp").stat()
    write_files(source, {"a.bmp": encoded(picture(2), "BMP")})
    os.utime(source / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert collection.index(source).updated == 1


def test_a_changed_caption_encodes_no_picture(collection, source):
    collection.index(write_files(source, {"a.png": 1, "a.txt": "old"}))
    report = collection.index(write_files(source, {"a.txt": "new"}))
    assert (report.pictures_encoded, report.texts_encoded) == (0, 1)
    assert [each.text for each in collection.search(like="a.png", target="text").results] == ["new"]


def test_what_turns_unreadable_keeps_what_was_known(collection, source):
    collection.index(write_files(source, {"a.png": 1, "a.txt": "kept", "b.png": 2}))
    report = collection.index(write_files(source, {"a.txt": b"caf\xe9", "b.png": b""}))
    assert set(report.skipped) == {"a.txt", "b.png"}
    assert collection.get("a.png").texts == ["kept"]
    assert ids(collection.search(image=picture(2), k=1)) == ["b.png"]


@pytest.mark.parametrize("prune", [False, True])
def test_an_emptied_or_missing_source_wipes_nothing(collection, source, prune):
    collection.index(write_files(source, numbered(2)))
    shutil.rmtree(source)
    for _ in ("missing", "empty"):
        with pytest.raises(InputError):
            collection.index(source, prune=prune)
        source.mkdir(exist_ok=True)
    assert len(item_ids(collection)) == 2


def test_an_unmounted_share_keeps_its_items_until_pruned(collection, source):
    collection.index(write_files(source, numbered(20) | {"share/deep/a.png": 1, "old/b.png": 2}))
    shutil.rmtree(source / "share/deep")
    shutil.rmtree(source / "old")
    report = collection.index(source)
    assert (report.removed, list(report.kept.values())) == (1, [1])
    assert "share/deep/a.png" in item_ids(collection)
    assert collection.index(source, prune=True).removed == 1


def test_an_unreadable_folder_keeps_its_items_even_when_pruning(collection, source, monkeypatch):
    collection.index(write_files(source, {"a.png": 1, "locked/b.png": 2}))
    scandir = os.scandir

    def refusing(path):  # Permissions would not stop root.
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert collection.index(source, prune=True).skipped == {"locked": "Permission denied."}
    assert item_ids(collection) == ["a.png", "locked/b.png"]


def test_a_large_share_waits_for_prune_but_a_moved_folder_does_not(collection, source):
    collection.index(write_files(source, numbered(10, "a/")))
    (source / "a").rename(source / "b")
    report = collection.index(source)
    assert (report.renamed, report.pictures_encoded, report.kept) == (10, 0, {})
    for name in numbered(5, "b/"):
        (source / name).unlink()
    assert collection.index(source).removed == 0
    assert collection.index(source, prune=True).removed == 5


def test_sources_and_uploads_never_overwrite_each_other(collection, source, tmp_path):
    second = write_files(tmp_path / "phone", {"IMG_0001.jpg": 2})
    collection.index(write_files(source, {"IMG_0001.jpg": 1}))
    collection.index(second)
    collection.put("upload.png", image=picture(3))
    report = collection.index(
        write_files(source, {"upload.png": 4, "phone/IMG_0001.jpg": 5}), prune=True
    )
    assert set(report.skipped) == {"upload.png", "phone/IMG_0001.jpg"}
    for seed, name in enumerate(["IMG_0001.jpg", "phone/IMG_0001.jpg", "upload.png"], 1):
        assert ids(collection.search(image=picture(seed), k=1)) == [name]
    assert collection.remove_source("phone") == 1
    assert item_ids(collection) == ["IMG_0001.jpg", "upload.png"]


def test_deletions_and_edits_survive_indexing_and_renames(collection, source):
    collection.index(write_files(source, numbered(3)))
    collection.delete("00.png")
    collection.patch("01.png", {"stars": 3, "folder": None})
    collection.put("02.png", image=picture(7))
    (source / "00.png").rename(source / "again.png")
    write_files(source, {"01.png": 8})
    for _ in range(2):
        assert collection.index(source).deleted_earlier == 2
    assert item_ids(collection) == ["01.png", "02.png"]
    metadata = collection.get("01.png").metadata
    assert metadata["stars"] == 3 and "folder" not in metadata
    assert ids(collection.search(image=picture(7), k=1)) == ["02.png"]
    assert collection.index(source, restore=True).added == 1


def test_edits_and_deletions_follow_their_pictures_when_names_shift(collection, source):
    collection.index(write_files(source, {"1.png": 1, "2.png": 2, "3.png": 3}))
    collection.delete("2.png")
    collection.patch("3.png", {"private": True})
    report = collection.index(write_files(source, {"1.png": 9, "2.png": 1, "3.png": 2, "4.png": 3}))
    assert (report.added, report.renamed, report.pictures_encoded) == (1, 2, 1)
    assert {item.id: "private" in item.metadata for item in collection.items()} == {
        "1.png": False,
        "2.png": False,
        "4.png": True,
    }
    assert ids(collection.search(image=picture(1), k=1)) == ["2.png"]


def test_a_deleted_file_stays_deleted_when_edited_but_frees_its_name_once_gone(collection, source):
    collection.index(write_files(source, {"keep.png": 1, "a.png": 2}))
    collection.delete("a.png")
    assert collection.index(write_files(source, {"a.png": 3})).deleted_earlier == 1
    (source / "a.png").rename(source / "b.png")
    assert collection.index(source).deleted_earlier == 1
    (source / "b.png").unlink()
    collection.index(source)
    assert collection.index(write_files(source, {"b.png": 4})).added == 1


@pytest.mark.parametrize("with_a_run_between", [False, True])
def test_the_copy_that_was_kept_survives_a_rename(collection, source, with_a_run_between):
    collection.index(write_files(source, {"old/a.png": 1, "old/b.png": 1}))
    collection.delete("old/a.png")
    (source / "old/a.png").unlink()
    if with_a_run_between:
        collection.index(source)
    (source / "old").rename(source / "new")
    assert collection.index(source).renamed == 1
    assert item_ids(collection) == ["new/b.png"]


def test_of_equal_files_the_deleted_one_stays_so_when_their_folder_is_back(collection, source):
    files = {"a.png": 1, "b.png": 1} | numbered(3)
    write_files(source / "old", files)
    collection.index(write_files(source, {"top.png": 2}))
    collection.delete("old/a.png")
    shutil.rmtree(source / "old")
    assert collection.index(source).kept
    write_files(source / "new", files)
    assert collection.index(source).deleted_earlier == 1
    assert item_ids(collection) == [*numbered(3, "new/"), "new/b.png", "top.png"]


def test_a_stray_file_in_an_unmounted_share_wipes_nothing(collection, source):
    collection.index(write_files(source, numbered(60) | numbered(12, "share/")))
    shutil.rmtree(source / "share")
    for _ in range(2):
        assert collection.index(write_files(source, {"share/stray.png": 1})).removed == 0


def test_a_subfolders_broken_table_costs_nothing_else(collection, source):
    table = "file_name,caption,year\na.png,kept,2020"
    collection.index(write_files(source, {"x/a.png": 1, "x/metadata.csv": table}))
    report = collection.index(write_files(source, {"x/metadata.csv": b"\xff", "b.png": 2}))
    assert (report.added, list(report.skipped)) == (1, ["x/metadata.csv"])
    item = collection.get("x/a.png")
    assert (item.texts, item.metadata["year"]) == (["kept"], 2020)


def test_an_idle_run_in_one_process_reads_and_writes_nothing(collection, source):
    collection.index(write_files(source, {"a.png": 1, "bad.png": b"junk"}))
    with collection.views.read() as (_, before):
        report = collection.index(source, progress=lambda *_: pytest.fail("it went to work"))
    with collection.views.read() as (_, after):
        assert after is before and "bad.png" in report.skipped


def test_a_collection_and_its_source_can_move(collection, source, tmp_path):
    collection.index(write_files(source, numbered(3)))
    collection.close()
    (tmp_path / "disk").mkdir()
    for name in ("things", "photos"):
        (tmp_path / name).rename(tmp_path / "disk" / name)
    with Collection(tmp_path / "disk/things") as moved:
        with pytest.raises(InputError, match=r"move-source .*disk/things photos .*disk/photos"):
            moved.index(tmp_path / "disk/photos")
        moved.move_source("photos", shutil.copytree(tmp_path / "disk/photos", tmp_path / "copy"))
        report = moved.index(tmp_path / "copy")
        assert (report.unchanged, report.pictures_encoded, moved.info().items) == (3, 0, 3)


def test_options_are_remembered_and_the_position_needs_asking(collection, source):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (1, 0, 0), 3: "W", 4: (2, 0, 0)})
    write_files(source, {"a.jpg": encoded(picture(1), "JPEG", exif=exif), "private/b.png": 2})
    collection.index(source, exclude=["private"])
    assert "latitude" not in collection.get("a.jpg").metadata
    assert collection.index(source, gps=True).pictures_encoded == 0
    assert collection.get("a.jpg").metadata["longitude"] == -2
    assert item_ids(collection) == ["a.jpg"]
    collection.index(source, gps=False, exclude=["!private"])
    assert "latitude" not in collection.get("a.jpg").metadata
    assert len(item_ids(collection)) == 2


def test_a_second_index_run_gets_a_clear_message(collection, source):
    def meanwhile(done, total):
        with Collection(collection.catalogue.folder) as other:
            other.put(f"text {done}", text="writes still go through")
            with pytest.raises(StorageError, match="Another index run"):
                other.index(source)

    collection.index(write_files(source, numbered(1)), progress=meanwhile)
    assert item_ids(collection) == ["00.png", "text 0", "text 1"]


def test_embeddings_are_imported_without_encoding(collection, source, tmp_path):
    pictures, texts = unit_vectors(2), unit_vectors(2, seed=1)
    columns = {"image_path": ["/old/a.png", "/old/b.png"], "caption": ["first", "second"]}
    write_embeddings(source, pictures, text_vectors=texts, **columns)
    report = collection.index(source, pictures=write_files(tmp_path / "found", {"a.png": 1}))
    assert (report.added, report.pictures_encoded, report.texts_encoded) == (2, 0, 0)
    best, other = collection.search(vector=pictures[1].tolist()).results
    assert (best.id, best.has_thumbnail, other.has_thumbnail) == ("old/b.png", False, True)
    assert best.score == pytest.approx(1, abs=1e-3)
    assert collection.search(vector=texts[0].tolist(), target="text").results[0].text == "first"
    with pytest.raises(InputError, match="--model"):
        Collection(collection.catalogue.folder).index(write_embeddings(tmp_path / "more", texts))
    with pytest.raises(ModelError, match="have 5 dimensions"):
        collection.index(write_embeddings(tmp_path / "narrow", np.ones((1, 5))))


def test_memory_stays_flat_while_indexing(collection, source, monkeypatch):
    monkeypatch.setattr(sync, "_COMMIT_ENTRIES", 40)  # So that speed does not decide what waits.
    write_files(source, {f"{n}.png": encoded(picture(n, (320, 320))) for n in range(1500)})
    used = []
    tracemalloc.start()
    collection.index(source, progress=lambda *_: used.append(tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    # Pixels, inputs or thumbnails that were kept would cost at least 3 kB a picture.
    fifth = len(used) // 5
    assert min(used[-fifth:]) - min(used[fifth : 2 * fifth]) < 900 * 1000
