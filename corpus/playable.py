"""A copy of a video that browsers play and seek, and that says nothing of where it was taken."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.video.frame import PictureType

from crosslens.corpus.video_files import Survey, open_container, survey

_PLAYABLE_VIDEO = ("h264", "vp9", "av1")
_PLAYABLE_PIXELS = ("yuv420p", "yuvj420p")
# The first of each is what other sound is converted to.
_PLAYABLE_SOUND = {"mp4": ("aac", "mp3", "opus"), "webm": ("opus", "vorbis")}
_ENCODED_SHORT_SIDE = 720
_ENCODING = {"preset": "ultrafast", "crf": "26"}
_LOWEST_MP3_RATE_IN_MP4 = 16_000
# Camcorders and drones write their position into these units, among the pictures.
_METADATA_UNITS = {"h264": 6, "av1": 5}


def write_playable(
    source: Path, destination: Path, may_stop: Callable[[], None] = lambda: None
) -> str:
    """Write the pictures and first sound track alone, from time zero. Returns the media type.

    `may_stop` is called often, and can end the work by raising.
    """
    with source.open("rb") as file:
        found = survey(file)
        with open_container(file) as (container, video), destination.open("w+b") as written:
            kind = "webm" if _codec(video) == "vp8" else "mp4"  # MP4 has no place for VP8.
            with av.open(written, "w", kind) as output:
                tracks = {video.index: _video_track(output, video, found)}
                sounds = [each for each in container.streams.audio if each.codec_context][:1]
                tracks |= {each.index: _sound_track(output, each, kind) for each in sounds}
                for packet in container.demux([video, *sounds]):
                    may_stop()
                    tracks[packet.stream_index].add(packet, found.start)
    return f"video/{kind}"


class _Track:
    def __init__(
        self, output: OutputContainer, stream: Any, is_encoded: bool, sieve: Any = None
    ) -> None:
        self._output, self._stream, self._is_encoded = output, stream, is_encoded
        self._sieve = sieve
        self._last_dts: int | None = None

    def add(self, packet: "av.Packet[Any]", start: float) -> None:
        """An empty packet ends the stream."""
        if packet.pts is not None:
            packet.pts -= round(start / packet.time_base)
        if packet.dts is not None:
            packet.dts -= round(start / packet.time_base)
        if not self._is_encoded:
            if packet.size:
                self._write(self._sieve.filter(packet) if self._sieve else [packet])
            return
        for frame in packet.decode():
            if isinstance(frame, av.VideoFrame):
                frame.pict_type = PictureType.NONE  # Or ProRes would stay all key frames.
            self._write(self._stream.encode(frame))
        if not packet.size:
            self._write(self._stream.encode())

    def _write(self, packets: Iterable["av.Packet[Any]"]) -> None:
        for packet in packets:
            if packet.dts is not None:
                # Recorders repeat timestamps, which MP4 does not allow.
                if self._last_dts is not None and packet.dts <= self._last_dts:
                    packet.dts = self._last_dts + 1
                    packet.pts = max(packet.pts or 0, packet.dts)
                self._last_dts = packet.dts
            packet.stream = self._stream
            self._output.mux(packet)


def _codec(stream: av.VideoStream | av.AudioStream) -> str:
    return stream.codec_context.codec.canonical_name


def _video_track(output: OutputContainer, video: av.VideoStream, found: Survey) -> _Track:
    codec, decoder = _codec(video), video.codec_context
    if codec == "vp8" or (codec in _PLAYABLE_VIDEO and decoder.pix_fmt in _PLAYABLE_PIXELS):
        stream = output.add_stream_from_template(video, opaque=True)
        if codec not in _METADATA_UNITS:
            return _Track(output, stream, is_encoded=False)
        rule = f"filter_units=remove_types={_METADATA_UNITS[codec]}"
        return _Track(output, stream, False, BitStreamFilterContext(rule, video, stream))
    decoder.thread_type = "AUTO"
    width, height = found.coded_size[0] * found.pixel_aspect, found.coded_size[1]
    scale = min(_ENCODED_SHORT_SIDE / min(width, height), 1)
    stream = output.add_stream("libx264", video.guessed_rate or None, dict(_ENCODING))
    encoder = stream.codec_context
    encoder.width, encoder.height = (max(round(n * scale / 2), 1) * 2 for n in (width, height))
    encoder.pix_fmt, encoder.time_base = "yuv420p", video.time_base
    stream.set_display_matrix(found.matrix)
    return _Track(output, stream, is_encoded=True)


def _sound_track(output: OutputContainer, sound: av.AudioStream, kind: str) -> _Track:
    codec, rate = _codec(sound), sound.codec_context.sample_rate
    is_too_coarse = codec == "mp3" and rate < _LOWEST_MP3_RATE_IN_MP4
    if codec in _PLAYABLE_SOUND[kind] and not is_too_coarse:
        return _Track(output, output.add_stream_from_template(sound, opaque=True), is_encoded=False)
    stream = output.add_stream(_PLAYABLE_SOUND[kind][0], 48_000, layout="stereo")
    return _Track(output, stream, is_encoded=True)
