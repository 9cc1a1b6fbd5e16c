"""Open a video's container so that nothing but the file itself is read, and look it over."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from crosslens.corpus.errors import InputError
from crosslens.corpus.video_limits import MAX_FRAME_PIXELS, MAX_PIXELS_A_SECOND, MAX_SECONDS

# Playlists and concat scripts are formats of their own, and no protocol is named "none".
_THIS_FILE_ALONE = {"format_whitelist": "mov,matroska", "protocol_whitelist": "none"}
_DECODER_LIMITS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_UNIT = 1 << 16
_UPRIGHT = (_UNIT, 0, 0, 0, _UNIT, 0, 0, 0, 1 << 30)


@dataclass(frozen=True)
class Survey:
    start: float
    """The file's first timestamp. Times that users see count from here."""
    duration: float
    longest_stride: float
    """The most time that passes between frames, not counting those that are stored out of order."""
    matrix: tuple[int, ...]
    """FFmpeg's display matrix, which rotates and mirrors."""
    pixel_aspect: float
    coded_size: tuple[int, int]
    taken: dict[str, str]


@contextmanager
def open_container(file: BinaryIO) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The container, from its start, and its video stream. Damage found inside is an InputError."""
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=_THIS_FILE_ALONE, options=_DECODER_LIMITS)
    except (av.FFmpegError, OSError):  # A seek to where a damaged header points is an OSError.
        raise InputError(
            "The file is not an MP4, MOV, WebM or MKV video, or its header is damaged."
        ) from None
    with container:
        try:
            yield container, _video_stream(container)
        except av.FFmpegError as error:
            if isinstance(error, OSError) and not isinstance(error, av.PermissionError):
                raise  # FFmpeg's decoders also say "not permitted" for damage; a disk does not.
            raise InputError(f"The video is damaged: {error.strerror}.") from error


def survey(file: BinaryIO, max_seconds: float = MAX_SECONDS) -> Survey:
    """Read every packet but decode one, so that a bad file is refused before work is spent."""
    with open_container(file) as (container, stream):
        start = max(container.start_time or 0, 0) / av.time_base
        first: av.VideoFrame | None = None
        latest = end = end_of_any = start
        stride, count = 0.0, 0
        ticks = [float(each.time_base or 0) for each in container.streams]
        for packet in container.demux():
            is_video = packet.stream_index == stream.index
            if is_video and first is None:
                first = next(iter(stream.decode(packet)), None)
            if is_video and packet.is_corrupt:
                raise InputError("The video is damaged: it ends in the middle of a frame.")
            count += is_video
            if packet.pts is None or packet.is_discard:
                continue
            tick = ticks[packet.stream_index]
            time, length = packet.pts * tick, (packet.duration or 0) * tick
            end_of_any = max(end_of_any, time + length)
            if is_video:
                stride, latest = max(stride, time - latest), max(latest, time)
                end = latest + length  # Only the last packet's length is sure to be a frame's.
        if first is None:
            raise InputError("The video holds no frame that can be decoded.")
        _check_size(end - start, count * first.width * first.height, max_seconds)
        promised = (container.duration or 0) / av.time_base
        if end_of_any < 0.98 * promised - max(stride, 0.4):  # Whole files' headers are rough too.
            raise InputError(
                f"The video is cut short: it ends after {end_of_any:.1f} of {promised:.1f} seconds."
            )
        matrix = first.side_data.get("DISPLAYMATRIX")
        return Survey(
            start,
            end - start,
            stride,
            tuple(np.frombuffer(bytes(matrix), np.int32).tolist()) if matrix else _UPRIGHT,
            min(max(float(stream.sample_aspect_ratio or 1), 0.1), 10),
            (first.width, first.height),
            _taken(container.metadata),
        )


def _check_size(seconds: float, pixels: int, max_seconds: float) -> None:
    minutes = f"{max_seconds / 60:g} minutes"
    if seconds > max_seconds:
        raise InputError(f"The video is longer than {minutes}.")
    if pixels > max_seconds * MAX_PIXELS_A_SECOND:
        raise InputError(f"The video has more pixels than {minutes} of 4K at 60 frames a second.")


def _video_stream(container: InputContainer) -> av.VideoStream:
    pictures = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [each for each in container.streams.video if not each.disposition & pictures]
    if not streams:
        raise InputError(
            "The file holds sound but no video."
            if container.streams.audio
            else "The file holds no video."
        )
    stream = max(streams, key=lambda each: bool(each.disposition & Disposition.default))
    if stream.codec_context is None:
        raise InputError("The video's codec is not one that FFmpeg decodes.")
    if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
        raise InputError(
            f"The video's frames have more than {MAX_FRAME_PIXELS // 10**6} megapixels."
        )
    stream.codec_context.options = dict(_DECODER_LIMITS)
    return stream


def _taken(metadata: dict[str, str]) -> dict[str, str]:
    """An iPhone writes the local time, as EXIF does. Other cameras write UTC."""
    written = metadata.get("com.apple.quicktime.creationdate") or metadata.get("creation_time", "")
    with suppress(ValueError):
        taken = datetime.fromisoformat(written[:19])
        if taken.year > 1970:  # A clock that was never set.
            return {"taken": taken.isoformat()}
    return {}
