"""A copy of a video that browsers play and seek, and that says nothing of where it was taken."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Stream

from crosslens.corpus.video_files import Survey, open_container, survey

_PLAYABLE_VIDEO = ("h264", "vp8", "vp9", "av1")
_PLAYABLE_PIXELS = ("yuv420p", "yuvj420p")
# The first of each is what other sound is converted to.
_PLAYABLE_SOUND = {"mp4": ("aac", "mp3", "opus"), "webm": ("opus", "vorbis")}
_ENCODED_SHORT_SIDE = 720


def write_playable(source: Path, destination: Path) -> str:
    """Write the pictures and first sound track alone, from time zero. Returns the media type."""
    with source.open("rb") as file:
        found = survey(file)
        with open_container(file) as (container, video), destination.open("w+b") as written:
            kind = "webm" if _codec(video) == "vp8" else "mp4"
            with av.open(written, "w", kind) as output:
                targets = {video.index: _add_video(output, video, found)}
                sounds = [each for each in container.streams.audio if each.codec_context][:1]
                targets |= {each.index: _add_sound(output, each, kind) for each in sounds}
                for packet in container.demux([video, *sounds]):
                    target, is_copied = targets[packet.stream.index]
                    _shift(packet, found.start)
                    if not is_copied:
                        _encode(output, target, packet)
                    elif packet.size:
                        packet.stream = target
                        output.mux(packet)
    return f"video/{kind}"


def _codec(stream: Stream) -> str:
    return stream.codec_context.codec.canonical_name


def _add_video(output: OutputContainer, video: av.VideoStream, found: Survey) -> tuple[Any, bool]:
    if _codec(video) == "vp8" or (
        _codec(video) in _PLAYABLE_VIDEO and video.pix_fmt in _PLAYABLE_PIXELS
    ):
        copy = output.add_stream_from_template(video, opaque=True)
        return copy, True
    video.thread_type = "AUTO"
    width, height = found.coded_size[0] * found.pixel_aspect, found.coded_size[1]
    scale = min(_ENCODED_SHORT_SIDE / min(width, height), 1)
    target = output.add_stream("libx264", video.guessed_rate, {"preset": "ultrafast", "crf": "26"})
    target.width, target.height = (max(round(side * scale / 2), 1) * 2 for side in (width, height))
    target.pix_fmt, target.codec_context.time_base = "yuv420p", video.time_base or Fraction(1, 1000)
    target.set_display_matrix(found.matrix)
    return target, False


def _add_sound(output: OutputContainer, sound: av.AudioStream, kind: str) -> tuple[Any, bool]:
    if _codec(sound) in _PLAYABLE_SOUND[kind]:
        return output.add_stream_from_template(sound, opaque=True), True
    return output.add_stream(_PLAYABLE_SOUND[kind][0], 48_000, layout="stereo"), False


def _shift(packet: "av.Packet[Any]", seconds: float) -> None:
    if packet.pts is not None:
        packet.pts -= round(seconds / packet.time_base)
    if packet.dts is not None:
        packet.dts -= round(seconds / packet.time_base)


def _encode(output: OutputContainer, target: Any, packet: "av.Packet[Any]") -> None:
    for frame in packet.decode():
        if isinstance(frame, av.VideoFrame):
            frame.pict_type = av.video.frame.PictureType.NONE  # Or ProRes would be all key frames.
        output.mux(target.encode(frame))
    if not packet.size:  # The empty packet that ends each stream.
        output.mux(target.encode())
