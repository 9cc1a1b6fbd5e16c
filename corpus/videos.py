"""The one video decoder: indexing, queries and training all see its frames."""

import io
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.video.reformatter import VideoReformatter
from PIL import Image

from crosslens.corpus import fingerprints
from crosslens.corpus.errors import InputError
from crosslens.corpus.pictures import WORKING_SIDE
from crosslens.corpus.shots import Glimpse, choose_moments
from crosslens.corpus.video_files import open_container, survey
from crosslens.corpus.video_limits import MAX_SECONDS

_WIDEST = 4
_MOST_THREADS = 4
"""Each holds frames of its own, and several videos are read at once."""
_COSTLY_PIXELS = 640 * 360
_LONGEST_SKIP_SECONDS = 0.25


class Video:
    """Frames are upright RGB, with square pixels. Times are in seconds from the file's start."""

    def __init__(self, file: BinaryIO, side: int, max_seconds: float, threads: int) -> None:
        self._file, self._threads = file, min(threads, _MOST_THREADS)
        size_bytes = file.seek(0, io.SEEK_END)
        if not size_bytes:
            raise InputError("The file is empty.")
        self._survey = survey(file, max_seconds)
        self._turns = _turns(self._survey.matrix)
        width, height = self._survey.coded_size
        width = max(round(width * self._survey.pixel_aspect), 1)
        scale = min(side / min(width, height), _WIDEST * side / max(width, height), 1)
        self._size = max(round(width * scale), 1), max(round(height * scale), 1)
        self._small_size = fingerprints.frame_size(width, height)
        if Image.Transpose.TRANSPOSE in self._turns:
            width, height = height, width
        self.facts: dict[str, Any] = {
            "width": width,
            "height": height,
            "duration": round(self._survey.duration, 3),
            "size_bytes": size_bytes,
            **self._survey.taken,
        }
        self.fingerprint = b""
        """What `duplicates` compares. It is there once `moments` has run to its end."""

    def moments(self) -> Iterator[tuple[float, Image.Image]]:
        """A few frames a shot, and at least one in all."""
        scaler, writer = VideoReformatter(), fingerprints.Writer()
        for time, _, frame in choose_moments(self._glimpses(writer)):
            # Rounded up, so that a player that seeks there shows this frame and not the one before.
            yield math.ceil(time * 1000 - 1e-6) / 1000, self._picture(frame, self._size, scaler)
        self.fingerprint = writer.finish(self._survey.duration)

    def frames(self, per_second: float) -> Iterator[tuple[float, Image.Image]]:
        """The frame on show at each of evenly spaced times, and at least one."""
        scaler, count = VideoReformatter(), 0
        decoded = self._decode(may_skip=per_second * _LONGEST_SKIP_SECONDS <= 1)
        _, shown = next(decoded)
        for time, frame in decoded:
            while count / per_second < time - 1e-3:
                yield count / per_second, self._picture(shown, self._size, scaler)
                count += 1
            shown = frame
        while not count or count / per_second < self._survey.duration - 1e-3:
            yield count / per_second, self._picture(shown, self._size, scaler)
            count += 1

    def _glimpses(self, writer: fingerprints.Writer) -> Iterator[Glimpse[av.VideoFrame]]:
        """A small copy of the last frame in each of the fingerprint's time slots.

        The last, because with a variable frame rate that is the one which stays on show.
        """
        scaler = VideoReformatter()
        decoded = self._decode(may_skip=True)
        for slot, frames in groupby(decoded, lambda each: fingerprints.slot_at(each[0])):
            time, frame = deque(frames, maxlen=1)[0]
            small = self._picture(frame, self._small_size, scaler)
            writer.add(slot, small)
            yield Glimpse(time, small, frame)

    def _decode(self, may_skip: bool) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames in order of time. Those that no other frame depends on may be left out."""
        with open_container(self._file) as (container, stream):
            decoder = stream.codec_context
            is_costly = decoder.width * decoder.height > _COSTLY_PIXELS
            decoder.thread_type, decoder.thread_count = "AUTO", self._threads if is_costly else 1
            if may_skip and is_costly and self._survey.longest_stride <= _LONGEST_SKIP_SECONDS:
                decoder.skip_frame = "NONREF"
            latest = -1.0
            for frame in container.decode(stream):
                if frame.time is not None and frame.time - self._survey.start > latest:
                    latest = max(frame.time - self._survey.start, 0)
                    yield latest, frame
            if latest < 0:
                raise InputError("The video holds no frame that can be decoded.")

    def _picture(
        self, frame: av.VideoFrame, size: tuple[int, int], scaler: VideoReformatter
    ) -> Image.Image:
        scaled = scaler.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1)
        picture = Image.fromarray(scaled.to_ndarray())
        for turn in self._turns:
            picture = picture.transpose(turn)
        return picture


@contextmanager
def open_video(
    source: Path | bytes,
    side: int = WORKING_SIDE,
    max_seconds: float = MAX_SECONDS,
    threads: int = 1,
) -> Iterator[Video]:
    """Open a file or its bytes. Frames keep `side` pixels each way where they have them."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        yield Video(file, side, max_seconds, threads)


def _turns(matrix: tuple[int, ...]) -> list[Image.Transpose]:
    """The display matrix, to the nearest quarter turn."""
    a, b, _, c, d = matrix[:5]
    is_sideways = abs(b) > abs(a)
    across, down = (c, b) if is_sideways else (a, d)
    needed = {
        Image.Transpose.TRANSPOSE: is_sideways,
        Image.Transpose.FLIP_LEFT_RIGHT: across < 0,
        Image.Transpose.FLIP_TOP_BOTTOM: down < 0,
    }
    return [turn for turn, is_needed in needed.items() if is_needed]
