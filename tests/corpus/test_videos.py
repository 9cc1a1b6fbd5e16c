import socket
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from crosslens.corpus.errors import InputError
from crosslens.corpus.playable import write_playable
from crosslens.corpus.videos import open_video
from made_videos import footage, scene, stills, write_sound, write_video

SCENES = [scene(seed) for seed in range(4)]
BLACK = Image.new("RGB", SCENES[0].size)


def read(source, **options):
    with open_video(source, **options) as video:
        return video.facts, list(video.moments())


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other.resize(one.size), float)).mean()


def shown(moments):
    return [min(range(4), key=lambda n: distance(picture, SCENES[n])) for _, picture in moments]


@pytest.mark.parametrize("extension", ["mp4", "m4v", "mov", "webm", "mkv"])
def test_each_shot_has_a_moment_and_blank_ones_have_none(tmp_path, extension):
    path = write_video(tmp_path / f"a.{extension}", stills([BLACK, *SCENES], 2, 10), 10)
    facts, moments = read(path)
    assert facts == {"width": 256, "height": 144, "duration": 10, "size_bytes": path.stat().st_size}
    assert shown(moments) == [0, 1, 2, 3]
    assert [time // 2 for time, _ in moments] == [1, 2, 3, 4]
    assert read(path.read_bytes()) == (facts, moments)


def test_a_long_shot_has_more_moments_only_if_something_moves(tmp_path):
    assert len(read(write_video(tmp_path / "a.mp4", stills(SCENES[:1], 20, 10), 10))[1]) == 1
    _, moments = read(write_video(tmp_path / "b.mp4", footage(SCENES[0], 0, 20, 10), 10))
    assert 6 <= len(moments) <= 10
    assert np.diff([0, *(time for time, _ in moments), 20]).max() < 4


def test_a_blank_video_has_one_moment(tmp_path):
    assert len(read(write_video(tmp_path / "a.mp4", stills([BLACK], 6, 10), 10))[1]) == 1


@pytest.mark.parametrize("size", [(256, 144), (960, 540)])
@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_variable_frame_rates_and_a_late_start(tmp_path, extension, size):
    frames = [SCENES[number].resize(size) for number in (0, 0, 1, 2, 2, 3)]
    times = [100, 100.02, 100.05, 107, 107.04, 109]
    path = write_video(tmp_path / f"a.{extension}", frames, times=times)
    facts, moments = read(path)
    assert shown(moments)[-3:] == [1, 2, 3]
    assert [time for time, _ in moments][-3:] == pytest.approx([0.05, 7, 9], abs=0.045)
    assert facts["duration"] == pytest.approx(9, abs=0.1)
    with open_video(path) as video:
        assert shown(video.frames(0.5)) == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_are_upright(tmp_path, rotation, mirrored):
    path = write_video(tmp_path / "a.mov", SCENES[:1], rotation=rotation, mirrored=mirrored)
    expected = SCENES[0].rotate(rotation, expand=True)
    facts, [(_, picture)] = read(path)
    assert (facts["width"], facts["height"]) == picture.size == expected.size
    assert distance(picture, ImageOps.mirror(expected) if mirrored else expected) < 8


def test_pixels_are_made_square_and_frames_shrunk(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES[:1], pixel_aspect=Fraction(2))
    facts, [(_, picture)] = read(path, side=72)
    assert (facts["width"], facts["height"], picture.size) == (512, 144, (256, 72))


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_damage_is_named(tmp_path, name, muxing):
    data = write_video(tmp_path / name, footage(SCENES[0], 0, 4), muxing=muxing).read_bytes()
    half = len(data) // 2
    for damaged in (data[: half * 3 // 2], data[:half] + b"\xff" * 3000 + data[half + 3000 :]):
        with pytest.raises(InputError, match=r"damaged|cut short"):
            read(damaged)


def test_threads_change_no_frame(tmp_path):
    path = write_video(tmp_path / "a.mp4", footage(scene(0, (704, 400)), 0, 0.5))
    assert read(path, threads=3) == read(path)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_title_that_is_not_utf8_does_no_harm(tmp_path, name):
    tags = {"title": "Caf?", "creation_time": "2021-03-04T05:06:07Z"}
    path = write_video(tmp_path / name, SCENES, metadata=tags)
    clean = read(path)
    path.write_bytes(path.read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert b"Caf\xe9" in path.read_bytes() and read(path) == clean


def test_random_damage_raises_nothing_but_input_errors(tmp_path):
    random, refused = np.random.default_rng(0), 0
    for name in ("a.mp4", "a.mkv", "a.webm"):
        data = write_video(tmp_path / name, footage(scene(0, (64, 48)), 0, 0.4)).read_bytes()
        for _ in range(40):
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[random.integers(0, len(data), 8)] = random.integers(0, 256, 8)
            try:
                assert read(damaged.tobytes(), max_seconds=60)[1]
            except InputError:
                refused += 1
    assert 0 < refused < 120


def test_files_without_video_and_long_ones_are_refused(tmp_path):
    for cover in (None, SCENES[0]):
        with pytest.raises(InputError, match="sound but no video"):
            read(write_sound(tmp_path / "a.mp4", cover))
    with pytest.raises(InputError, match="empty"):
        read(b"")
    with pytest.raises(InputError, match="longer than 2 minutes"):
        read(write_video(tmp_path / "b.mp4", SCENES[:2], times=[0, 121]), max_seconds=120)
    dense = [SCENES[0].resize((1920, 1080))] * 4
    with pytest.raises(InputError, match="more pixels"):
        read(write_video(tmp_path / "c.mp4", dense, 1000), max_seconds=0.01)


def test_playlists_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.mp4", SCENES)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile real.mp4\n",
            playlist.format("real.mp4"),
            playlist.format(f"http://127.0.0.1:{server.getsockname()[1]}/real.mp4"),
        ):
            for name in ("list.mp4", "list.m3u8"):
                (tmp_path / name).write_text(text)
                with pytest.raises(InputError, match="not an MP4"):
                    read(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_reference_movie_is_not_followed(tmp_path):
    data = write_video(tmp_path / "real.mov", SCENES).read_bytes()
    target = b"folder/real.mov\0"
    alias = bytes(130) + struct.pack(">hh16xHH", 1, 1, 2, len(target)) + target + b"\xff\xff\0\0"
    entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    at = data.rindex(b"dref") + 12
    movie = bytearray(data[:at] + entry + data[at + 12 :])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        start = data.rindex(parent, 0, at) - 4
        struct.pack_into(">I", movie, start, int.from_bytes(data[start : start + 4]) + len(alias))
    path = tmp_path / "reference.mov"
    path.write_bytes(movie)
    with av.open(path, container_options={"enable_drefs": "1"}) as following:
        assert len(list(following.decode(video=0))) == 4
    with pytest.raises(InputError):
        read(path)


@pytest.mark.parametrize(
    ("name", "codec", "sound", "expected"),
    [
        ("a.mov", "libx264", "aac", ("video/mp4", "h264", "aac", True)),
        ("a.mkv", "libx264", "pcm_s16le", ("video/mp4", "h264", "aac", True)),
        ("a.webm", "libvpx-vp9", "libopus", ("video/mp4", "vp9", "opus", True)),
        ("a.mp4", "libsvtav1", "aac", ("video/mp4", "av1", "aac", True)),
        ("a.mkv", "libvpx", "aac", ("video/webm", "vp8", "opus", True)),
        ("a.mp4", "libx265", "aac", ("video/mp4", "h264", "aac", False)),
    ],
)
def test_a_playable_copy_shows_the_same_and_tells_no_place(tmp_path, name, codec, sound, expected):
    source, copy = tmp_path / name, tmp_path / "copy"
    write_video(
        source,
        stills(SCENES[:2], 2, 10),
        times=[5 + number / 10 for number in range(40)],
        codec=codec,
        sound=sound,
        rotation=90,
        metadata={"location": "+48.8577+002.2950/", "creation_time": "2021-03-04T05:06:07Z"},
    )
    media_type = write_playable(source, copy)
    (facts, moments), (copied_facts, copied_moments) = read(source), read(copy)
    assert facts["taken"] == "2021-03-04T05:06:07" and "48.85" not in str(facts)
    assert (copied_facts["width"], copied_facts["height"]) == (144, 256)
    for (time, picture), (copied_time, copied) in zip(moments, copied_moments, strict=True):
        assert abs(time - copied_time) < 0.15 and distance(picture, copied) < 4
    with av.open(source) as before, av.open(copy) as after:
        assert "48.85" in str(before.metadata)
        assert "48.85" not in str([after.metadata, *(each.metadata for each in after.streams)])
        assert after.start_time < 50_000
        codecs = [each.codec_context.codec.canonical_name for each in after.streams]
        packets = [[bytes(one) for one in each.demux(video=0)] for each in (before, after)]
    assert (media_type, *codecs, packets[0][1:] == packets[1][1:]) == expected
    if codec == "libx264":  # Its signature lies where a camcorder's position would.
        assert b"x264 - core" in source.read_bytes() and b"x264 - core" not in copy.read_bytes()


def test_a_playable_copy_of_frames_that_share_a_timestamp(tmp_path):
    path = write_video(tmp_path / "a.mkv", SCENES, times=[0, 1, 1, 2], codec="libvpx-vp9")
    write_playable(path, tmp_path / "copy")
    with av.open(tmp_path / "copy") as copy:
        assert [each.time for each in copy.decode()] == pytest.approx([0, 1, 1, 2], abs=0.01)
