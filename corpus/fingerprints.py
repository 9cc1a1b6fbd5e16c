"""A video's fingerprint: a tiny grey copy, which H.264 keeps to a few kilobytes a second.

Time is cut into slots, and each shows the last frame that began before its end.
"""

import io
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crosslens.corpus.video_files import open_container

PER_SECOND = 10
_LONG_SIDE = 160
_CHUNK_SLOTS = 100
_CHUNKS_KEPT = 3
_ENCODING = {"preset": "superfast", "qp": "28", "bf": "0", "g": str(_CHUNK_SLOTS), "threads": "1"}
_SAME_BYTES = {"fflags": "+bitexact"}


def frame_size(width: int, height: int) -> tuple[int, int]:
    scale = _LONG_SIDE / max(width, height)
    return max(round(width * scale), 16), max(round(height * scale), 16)


def slot_at(time: float) -> int:
    return int(time * PER_SECOND + 1e-3)


class Writer:
    def __init__(self) -> None:
        self._output = io.BytesIO()
        self._container = av.open(self._output, "w", "matroska", container_options=_SAME_BYTES)
        self._stream = self._container.add_stream("libx264", PER_SECOND, dict(_ENCODING))
        self._stream.codec_context.pix_fmt = "gray"
        self._last: tuple[int, Image.Image] | None = None

    def add(self, slot: int, picture: Image.Image) -> None:
        if not self._last:
            self._stream.codec_context.width, self._stream.codec_context.height = picture.size
        self._last = slot, picture
        frame = av.VideoFrame.from_ndarray(np.asarray(picture.convert("L")), "gray")
        frame.pts, frame.time_base = slot, Fraction(1, PER_SECOND)
        self._container.mux(self._stream.encode(frame))

    def finish(self, duration: float) -> bytes:
        assert self._last
        if (final := round(duration * PER_SECOND) - 1) > self._last[0]:
            self.add(final, self._last[1])
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._output.getvalue()


class Fingerprint:
    """Decodes only what is asked for, so that an hour takes no more memory than its bytes."""

    def __init__(self, data: bytes) -> None:
        self._file = io.BytesIO(data)
        self._chunks: dict[int, NDArray[np.uint8]] = {}
        with open_container(self._file) as (container, _):
            self.length = round((container.duration or 0) / av.time_base * PER_SECOND)

    def frames(self, slots: range) -> NDArray[np.uint8]:
        """(slot, row, column)."""
        return np.stack([self.frame(slot) for slot in slots])

    def frame(self, slot: int) -> NDArray[np.uint8]:
        number, within = divmod(slot, _CHUNK_SLOTS)
        if number not in self._chunks:
            if len(self._chunks) == _CHUNKS_KEPT:
                del self._chunks[max(self._chunks, key=lambda kept: abs(kept - number))]
            self._chunks[number] = self._decode(number * _CHUNK_SLOTS)
        return self._chunks[number][within]

    def _decode(self, start: int) -> NDArray[np.uint8]:
        with open_container(self._file) as (container, stream):
            count, decoder = min(_CHUNK_SLOTS, self.length - start), stream.codec_context
            chunk, filled = np.zeros((count, decoder.height, decoder.width), np.uint8), 0
            decoder.thread_count = 1
            container.seek(start * av.time_base // PER_SECOND)
            shown: NDArray[np.uint8] | int = 0
            for frame in container.decode(stream):
                until = min(max(slot_at(frame.time or 0) - start, 0), count)
                chunk[filled:until], filled = shown, until
                if filled == count:
                    break
                rows = np.frombuffer(bytes(frame.planes[0]), np.uint8).reshape(frame.height, -1)
                shown = rows[:, : frame.width]
            chunk[filled:] = shown
            return chunk
