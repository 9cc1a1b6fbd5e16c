"""Choose the few frames of a video that are worth embedding."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FIRST_AFTER_SECONDS = 1.5
_THEN_EVERY_SECONDS = 3.0
_SHORTEST_SHOT_SECONDS = 0.45
_GRID = (32, 32)
# In levels of 255.
_CUT_LEVELS = 3
_NEW_LEVELS = 12
_BLANK_LEVELS = 24

Frame = TypeVar("Frame")


class Glimpse(NamedTuple, Generic[Frame]):
    time: float
    small: Image.Image
    frame: Frame


def choose_moments(glimpses: Iterable[Glimpse[Frame]]) -> Iterator[Glimpse[Frame]]:
    """A frame early in each shot, then one every few seconds for as long as something changes."""
    blank = last = None
    for glimpse in _due(glimpses):
        if _is_blank(glimpse.small):
            blank = blank or glimpse
            continue
        grid = _grid(glimpse.small)
        if last is None or np.abs(grid - last).max() > _NEW_LEVELS:
            last = grid
            yield glimpse
    if last is None and blank:
        yield blank


def _due(glimpses: Iterable[Glimpse[Frame]]) -> Iterator[Glimpse[Frame]]:
    """The frame on show at each due time, and the last frame of a shot too short to have one."""
    cuts = _CutDetector()
    held: Glimpse[Frame] | None = None
    due, shot_has_one = 0.0, False
    for glimpse in glimpses:
        is_cut = cuts.is_cut(glimpse)
        if held and (glimpse.time > due or (is_cut and not shot_has_one)):
            yield held
            if not _is_blank(held.small):  # Through a fade from black, the next frame is due too.
                due, shot_has_one = max(due, held.time) + _THEN_EVERY_SECONDS, True
        if is_cut:
            due, shot_has_one = glimpse.time + _FIRST_AFTER_SECONDS, False
        held = glimpse
    if held and (held.time > due or not shot_has_one):
        yield held


class _CutDetector:
    """A cut is a change well above those just before it, so that a shaking camera makes none."""

    def __init__(self) -> None:
        self._previous: NDArray[np.int16] | None = None
        self._changes: deque[tuple[float, float]] = deque()

    def is_cut(self, glimpse: Glimpse[Frame]) -> bool:
        previous, self._previous = self._previous, _grid(glimpse.small)
        change = 255 if previous is None else float(np.abs(self._previous - previous).mean())
        while self._changes and self._changes[0][0] < glimpse.time - _SHORTEST_SHOT_SECONDS:
            self._changes.popleft()
        usual = max((each for _, each in self._changes), default=0)
        self._changes.append((glimpse.time, change))
        return change > 2 * usual + _CUT_LEVELS


def _grid(picture: Image.Image) -> NDArray[np.int16]:
    return np.asarray(picture.resize(_GRID, Image.Resampling.BOX), np.int16)


def _is_blank(picture: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(picture)) < _BLANK_LEVELS)
