import shutil

import numpy as np
import pytest

from crosslens import InputError, NotFoundError
from made_videos import scene, stills, write_sound, write_video
from support import all_pages, crosslens, ids, item_ids, write_files


def film(path, seeds, seconds=2):
    return write_video(path, stills(map(scene, seeds), seconds, rate=10), rate=10)


@pytest.fixture
def films(collection, source):
    for number, extension in enumerate(("mp4", "mov", "mkv", "webm")):
        film(source / f"{number}.{extension}", range(10 * number, 10 * number + 4))
    write_files(source, {"still.png": 1, "0.txt": "the first film"})
    collection.index(source)
    return collection


def test_a_picture_finds_its_video_once_at_the_right_moment(films):
    for name, seed, start in (("0.mp4", 2, 4), ("1.mov", 10, 0), ("3.webm", 33, 6)):
        answer = films.search(image=scene(seed), target="video")
        assert sorted(ids(answer)) == ["0.mp4", "1.mov", "2.mkv", "3.webm"]
        best = answer.results[0]
        assert best.id == name and start <= best.time < start + 2
        assert films.thumbnail(name, best.time) != films.thumbnail(name, (best.time + 4) % 8)
    assert ids(films.search(image=scene(2))) == ["still.png"]


def test_a_score_is_that_of_the_best_frame(films):
    query = films.model.backbone.encode_text_query("anything")[0]
    with films.views.read() as (_, view):
        shelf = view.shelves["video"]
        scores = shelf.vectors.read(shelf.rows) @ query
    for result in films.search(text="anything", target="video").results:
        assert np.isclose(result.score, scores[shelf.items == result.number].max(), atol=1e-3)


def test_pages_filters_and_other_kinds_of_query(films, tmp_path):
    pages = all_pages(films, text="anything", target="video", k=1)
    assert [page[0] for page in pages] == ids(films.search(text="anything", target="video"))
    wanted = {"file_name": "2.mkv", "duration": {"gt": 7}}
    assert ids(films.search(sketch=[[[0, 9], [0, 9]]], target="video", filter=wanted)) == ["2.mkv"]
    assert sorted(ids(films.search(like="0.mp4", target="video"))) == ["1.mov", "2.mkv", "3.webm"]
    [caption] = films.search(text="film", target="text").results
    assert (caption.id, caption.item) == ("0.mp4#0", "0.mp4")
    clip = film(tmp_path / "clip.mp4", [21])
    said = crosslens("search", films.catalogue.folder, "--video", clip, "--target", "video").stdout
    assert "2.mkv  at " in said.splitlines()[0]
    with pytest.raises(InputError):
        films.search(video=b"not a video", target="video")


def test_renames_copies_and_deletions_encode_nothing(films, source):
    films.delete("0.mp4")
    films.patch("1.mov", {"stars": 5})
    (source / "0.mp4").rename(source / "hidden.mp4")
    (source / "1.mov").rename(source / "moved.mov")
    shutil.copy(source / "2.mkv", source / "copy.mkv")
    report = films.index(source)
    assert (report.renamed, report.added, report.pictures_encoded) == (1, 1, 0)
    assert item_ids(films) == ["2.mkv", "3.webm", "copy.mkv", "moved.mov", "still.png"]
    assert films.get("moved.mov").metadata["stars"] == 5
    first, second = films.search(image=scene(22), target="video", k=2).results
    assert (first.time, first.score) == (second.time, second.score)
    assert films.info().videos == 4


def test_unusable_files_are_named_and_skipped(collection, source):
    whole = film(source / "whole.mkv", [1, 2]).read_bytes()
    write_files(
        source, {"cut.mp4": whole[:200], "list.mp4": "ffconcat version 1.0\nfile whole.mkv"}
    )
    write_sound(source / "sound.mp4")
    assert sorted(collection.index(source).skipped) == ["cut.mp4", "list.mp4", "sound.mp4"]
    assert item_ids(collection) == ["whole.mkv"]


def test_an_original_is_only_ever_the_items_own_file(films, source, tmp_path):
    video, still = (films.get(name).number for name in ("0.mp4", "still.png"))
    assert films.original(video).path == source / "0.mp4"
    assert films.original(still).read() == (source / "still.png").read_bytes()
    (source / "0.mp4").rename(tmp_path / "outside.mp4")
    (source / "0.mp4").symlink_to(tmp_path / "outside.mp4")
    (source / "still.png").write_bytes((source / "still.png").read_bytes()[::-1])
    with pytest.raises(NotFoundError):
        films.original(video)
    with pytest.raises(NotFoundError):
        films.original(still).read()
