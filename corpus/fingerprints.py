"""A video's fingerprint: a tiny grey copy, which H.264 keeps to a few kilobytes a second."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

PER_SECOND = 10
_LONG_SIDE = 160
_TICK = Fraction(1, 1000)
# The loop filter stays on and the rate is constant, so that a still background stays still.
_ENCODING = {"preset": "superfast", "qp": "28", "bf": "0", "g": "100", "threads": "1"}


def frame_size(width: int, height: int) -> tuple[int, int]:
    scale = _LONG_SIDE / max(width, height)
    return max(round(width * scale), 16), max(round(height * scale), 16)


class Writer:
    def __init__(self) -> None:
        self._output = io.BytesIO()
        self._container = av.open(self._output, "w", "matroska")
        self._stream = self._container.add_stream("libx264", PER_SECOND, dict(_ENCODING))
        self._stream.pix_fmt, self._stream.codec_context.time_base = "gray", _TICK
        self._last: Image.Image | None = None
        self._tick = -1

    def add(self, time: float, picture: Image.Image) -> None:
        if self._last is None:
            self._stream.width, self._stream.height = picture.size
        self._last, self._tick = picture, max(round(time / _TICK), self._tick + 1)
        frame = av.VideoFrame.from_ndarray(np.asarray(picture.convert("L")), "gray")
        frame.pts, frame.time_base = self._tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def finish(self, duration: float) -> bytes:
        """The last frame is written once more, to mark the end."""
        assert self._last
        self.add(duration, self._last)
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._output.getvalue()
