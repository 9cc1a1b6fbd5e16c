"""Find the very frame that a picture was taken from.

To a model, all of one camera's footage looks much the same, so its best moment may be minutes off.
"""

import numpy as np

from crosslens.corpus.fingerprints import PER_SECOND, slot_at
from crosslens.index.alignment import resample
from crosslens.index.same_footage import Footage
from crosslens.index.same_picture import Thumbnail, roughly_aligned, worst_difference

_REACH_SLOTS = 30
_GRID = (24, 32)
_SAME = 0.6
_NEARLY_SAME = 1.5
"""The fingerprint has ten frames a second, and the picture may lie between two."""


def is_lookalike(picture: bytes, thumbnail: bytes | None) -> bool:
    return bool(thumbnail and roughly_aligned(Thumbnail(picture), Thumbnail(thumbnail)))


def time_of_frame(picture: bytes, fingerprint: bytes, moments: list[float]) -> float | None:
    """Looks around each moment in turn. None unless a frame there is the whole picture."""
    footage, best, best_time = Footage(fingerprint), _NEARLY_SAME, None
    grey = Thumbnail(picture).grey
    wanted = resample(grey, np.array([[0, side] for side in grey.shape]), _GRID)
    for time in moments:
        own = min(slot_at(time), footage.length - 1)
        slots = footage.within(own - _REACH_SLOTS, own + _REACH_SLOTS)
        frames = footage.fingerprint.frames(slots)
        whole = np.array([[0, side] for side in frames.shape[1:]])
        differences = worst_difference(wanted, resample(frames, whole, _GRID))
        if differences[own - slots.start] < _SAME:
            return time
        if differences.min() < best:
            # A slot's frame is on show at its end.
            best = differences.min()
            best_time = round((slots[differences.argmin()] + 1) / PER_SECOND - 0.001, 3)
        if best < _SAME:
            break
    return best_time
