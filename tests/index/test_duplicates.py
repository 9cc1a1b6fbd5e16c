import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from benchmarks.copies import in_three_panels
from crosslens import Collection
from crosslens.corpus.fingerprints import Fingerprint
from crosslens.corpus.pictures import make_thumbnail
from crosslens.corpus.videos import open_video
from crosslens.index import duplicate_search
from crosslens.index.same_picture import Thumbnail, Verdict, compare_pictures
from made_bundles import write_bundle
from made_videos import footage, scene, stills, write_video
from support import crosslens, encoded, unit_vectors, write_embeddings, write_files

STREET = scene(0)
BLACK = Image.new("RGB", STREET.size)


def verdict(one, other):
    return compare_pictures(Thumbnail(make_thumbnail(one)), Thumbnail(make_thumbnail(other)))


def overlaps(collection, source, videos, rate=10):
    for name, frames in videos.items():
        write_video(source / f"{name}.mp4", frames, rate)
    collection.index(source)
    return [
        (first.id[:-4], second.id[:-4], first.start, first.end, second.start, second.end)
        for group in collection.duplicates().videos
        for first, second in (
            sorted([each.first, each.second], key=lambda stretch: stretch.id)
            for each in group.overlaps
        )
    ]


def about(*values):
    return pytest.approx(values, abs=0.45)


@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.tuples(*[st.floats(0, 0.22)] * 4),
    st.tuples(*[st.floats(0.6, 1.5)] * 2),
    st.tuples(*[st.integers(0, 60)] * 2),
    st.sampled_from(["black", "white"]),
)
def test_any_crop_scale_and_border_is_a_copy(seed, cut, scale, border, colour):
    original = scene(seed, (400, 300))
    copy = ImageOps.crop(original, tuple(round(share * 300) for share in cut))
    copy = copy.resize((round(copy.width * scale[0]), round(copy.height * scale[1])))
    copy = ImageOps.expand(copy, border, colour)
    assert verdict(original, copy) is verdict(copy, original) is Verdict.COPY
    assert verdict(scene(seed + 1, (400, 300)), copy) is not Verdict.COPY


def test_another_figure_or_colour_makes_another_picture():
    one, other = (next(footage(STREET, seed, 1)) for seed in (1, 2))
    assert verdict(one, other) is Verdict.LOOKALIKE
    grey = STREET.convert("L")
    red, blue = (ImageOps.colorize(grey, "black", "white", mid) for mid in ("#c06060", "#6070e0"))
    assert verdict(red, blue) is Verdict.LOOKALIKE


def test_faint_pictures_must_agree_in_their_grain():
    slope = Image.radial_gradient("L").resize(STREET.size).point(lambda level: 100 + level // 4)
    grains = [np.random.default_rng(seed).normal(0, 4, (48, 85)) for seed in (0, 1)]
    one, other = (
        Image.fromarray(
            (slope + np.asarray(Image.fromarray(grain).resize(slope.size))).astype("u1")
        )
        for grain in grains
    )
    assert verdict(one, other) is Verdict.LOOKALIKE
    assert verdict(one, one.resize((192, 108))) is Verdict.COPY


def test_pictures_are_grouped_without_their_files_and_nothing_is_deleted(collection, source):
    files = {f"{seed}.png": encoded(scene(seed)) for seed in range(5)}
    files["same bytes.png"] = files["0.png"]
    files["1 small.jpg"] = encoded(scene(1).resize((128, 72)), "JPEG")
    files["1 cropped.png"] = encoded(scene(1).crop((30, 10, 240, 130)))
    files["deleted.jpg"] = encoded(scene(2), "JPEG")
    files |= {"black.png": encoded(BLACK), "white.png": encoded(ImageOps.invert(BLACK))}
    collection.index(write_files(source, files))
    collection.delete("deleted.jpg")
    shutil.rmtree(source)
    groups = [["0.png", "same bytes.png"], ["1 cropped.png", "1 small.jpg", "1.png"]]
    said = json.loads(crosslens("duplicates", collection.catalogue.folder, "--json").stdout)
    assert said == {"pictures": [{"ids": ids} for ids in groups], "videos": [], "not_compared": 0}
    assert collection.info().items == len(files) - 1


def test_a_bundle_proposes_the_neighbours(tmp_path, source, tiny):
    bundle = write_bundle(tmp_path / "bundle", tiny, 0.5, routes=["image>image"])
    files = {f"{seed}.png": encoded(scene(seed)) for seed in range(3)}
    with Collection(tmp_path / "things", model=bundle, create=True) as collection:
        collection.index(write_files(source, files | {"1.jpg": encoded(scene(1), "JPEG")}))
        assert [group.ids for group in collection.duplicates().pictures] == [["1.jpg", "1.png"]]


def test_many_copies_make_one_group_without_comparing_all_pairs(collection, source, monkeypatch):
    files = {f"other {seed}.png": encoded(scene(seed, (64, 48))) for seed in range(1, 61)}
    jpeg = encoded(scene(0, (64, 48)), "JPEG")
    files |= {f"copy {n}.jpg": jpeg + bytes(n) for n in range(150)}  # The same vector, too.
    collection.index(write_files(source, files))
    calls = []
    counting = lambda *pair: calls.append(0) or compare_pictures(*pair)  # noqa: E731
    monkeypatch.setattr(duplicate_search, "compare_pictures", counting)
    [group] = collection.duplicates().pictures
    assert group.ids == sorted(name for name in files if name.startswith("copy"))
    assert len(calls) < 10 * len(files)  # All pairs would be a hundred times as many.


def test_an_empty_collection_and_one_of_vectors_alone(collection, tmp_path, tiny_folder):
    assert collection.duplicates().model_dump() == {"pictures": [], "videos": [], "not_compared": 0}
    with Collection(tmp_path / "vectors", model=tiny_folder, create=True) as vectors:
        vectors.index(write_embeddings(tmp_path / "embeddings", unit_vectors(5)))
        assert vectors.duplicates().not_compared == 5


def test_a_fingerprint_shows_each_slot_in_any_order(tmp_path):
    times = [0, 0.1, 9.5, 10, 31.2, 31.3]
    greys = [Image.new("RGB", (64, 48), (40 * n,) * 3) for n in range(len(times))]
    with open_video(write_video(tmp_path / "a.mkv", greys, 10, times=times)) as video:
        list(video.moments())
    fingerprint = Fingerprint(video.fingerprint)
    assert fingerprint.length == 314
    for slot in np.random.default_rng(0).permutation(314)[:60].tolist():
        expected = 40 * sum(time <= slot / 10 for time in times[1:])
        assert abs(fingerprint.frame(slot).mean() - expected) < 4


def test_edited_copies_of_a_long_video_give_their_times(collection, source):
    frames = list(footage(STREET, 1, 30, 10))
    boxed = [ImageOps.pad(each.crop((20, 10, 230, 140)), (160, 160)) for each in frames[43:187]]
    others = list(footage(STREET, 2, 8, 10))
    spliced = others[:40] + frames[220:280] + others[40:]
    found = overlaps(collection, source, {"a": frames, "boxed": boxed, "spliced": spliced})
    assert found == [about("a", "boxed", 4.3, 18.7, 0, 14.4), about("a", "spliced", 22, 28, 4, 10)]
    shutil.copy(source / "a.mp4", source / "twin.mp4")
    collection.index(source)
    said = crosslens("duplicates", collection.catalogue.folder).stdout
    assert "4 videos:" in said and "a.mp4 0.0-30.0 s = twin.mp4 0.0-30.0 s" in said


def test_a_copy_from_a_moving_camera_at_another_frame_rate(collection, source):
    wide = footage(scene(3, (640, 180)), 1, 6, 30)
    frames = [each.crop((2 * n, 0, 2 * n + 256, 144)) for n, each in enumerate(wide)]
    write_video(source / "a.mp4", frames, 30)
    copy = [each.crop((30, 10, 240, 130)) for each in frames[41:161:2]]
    assert overlaps(collection, source, {"b": copy}, 15) == [about("a", "b", 1.4, 5.4, 0, 4)]


def test_slides_and_stills(collection, source):
    slides = [scene(seed) for seed in range(6)]
    videos = {"a": stills(slides[:4], 4, 10), "b": stills(slides[2:], 4, 10)[10:]}
    videos |= {"c": stills([scene(9)], 5, 10), "d": stills([scene(9).resize((128, 72))], 3, 10)}
    found = overlaps(collection, source, videos)
    assert found == [about("a", "b", 9, 16, 0, 7), about("c", "d", 0, 3, 0, 3)]


def test_videos_of_a_few_frames(collection, source):
    videos = {"a": [STREET], "b": [STREET.resize((128, 72))] * 3, "c": [scene(1)] * 5}
    assert [pair[:2] for pair in overlaps(collection, source, videos)] == [("a", "b")]


def test_a_shared_camera_layout_or_opening_is_not_shared_footage(collection, source):
    videos = {}
    for n in range(3):
        own = list(footage(scene(10 + n), n, 2, 10))
        fade = [Image.blend(BLACK, scene(20), step / 10) for step in range(10)]
        videos[f"camera {n}"] = stills([STREET], 2, 10) + list(footage(STREET, n, 2, 10))
        videos[f"panels {n}"] = list(map(in_three_panels, footage(scene(30 + n), n, 2, 10)))
        videos[f"opening {n}"] = stills([BLACK], 2, 10) + fade + stills([scene(20)], 2, 10) + own
        videos[f"blank {n}"] = stills([BLACK], 1 + n, 10)
    assert overlaps(collection, source, videos) == []
