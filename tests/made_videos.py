"""Make real video files for tests and benchmarks."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image


def scene(seed, size=(256, 144)):
    """A picture with detail at several scales, unlike that of any other seed."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)
        for cells in (3, 9, 30)
    ]
    return Image.blend(Image.blend(layers[0], layers[1], 0.5), layers[2], 0.3)


def footage(background, seed, seconds, rate=25):
    """Frames of a fixed camera, in front of which two small figures wander."""
    random = np.random.default_rng(seed)
    width, height = background.size
    figures = [
        (scene([seed, number], (width // 12, height // 4)), random.uniform(0, 1, (2, 2, 2)))
        for number in range(2)
    ]
    for number in range(round(seconds * rate)):
        frame = background.copy()
        for figure, (speed, phase) in figures:
            x, y = 0.45 + 0.17 * np.sin((0.3 + speed) * number / rate + 7 * phase).sum(axis=1)
            frame.paste(figure, (round(x * width), round(y * height)))
        yield frame


def stills(pictures, seconds, rate=25):
    return [picture for picture in pictures for _ in range(round(seconds * rate))]


def write_video(
    path,
    frames,
    rate=25,
    *,
    times=None,
    codec=None,
    pixel_format="yuv420p",
    options=None,
    rotation=0,
    mirrored=False,
    pixel_aspect=None,
    sound=None,
    metadata=None,
    muxing=None,
):
    """`times` gives each frame its own, and `sound` names the codec of a silent track."""
    codec = codec or ("libvpx-vp9" if path.suffix == ".webm" else "libx264")
    quick = {"libx264": {"preset": "veryfast"}, "libx265": {"x265-params": "log-level=none"}}
    quick["libvpx"] = quick["libvpx-vp9"] = {"deadline": "realtime", "cpu-used": "8"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=muxing) as output:
        output.metadata.update(metadata or {})
        stream = output.add_stream(codec, rate, quick.get(codec, {}) | (options or {}))
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = pixel_format, 1
        tick = encoder.time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        track = output.add_stream(sound, 48_000, layout="mono") if sound else None
        for number, picture in enumerate(frames):
            if not number:
                encoder.width, encoder.height = picture.size
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame.pts, frame.time_base = round(times[number] / tick) if times else number, tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if track:
            _write_silence(output, track, times[0] if times else 0, frame.time)
    return path


def write_sound(path, cover=None):
    """A file with no video. `cover` is a picture to attach, as music files have."""
    with av.open(path, "w") as output:
        track = output.add_stream("aac", 48_000, layout="mono")
        if cover:
            art = output.add_stream("png", pix_fmt="rgb24", width=cover.width, height=cover.height)
            art.disposition = av.stream.Disposition.attached_pic.value
            output.mux(art.encode(av.VideoFrame.from_image(cover)) + art.encode())
        _write_silence(output, track, 0, 1)
    return path


def _write_silence(output, track, start, end):
    samples = np.zeros((1, round((end - start) * 48_000)), np.float32)
    frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = (
        48_000,
        round(start * 48_000),
        Fraction(1, 48_000),
    )
    output.mux(track.encode(frame) + track.encode())
