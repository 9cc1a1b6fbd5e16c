"""Decide from two fingerprints whether, and for how long, two videos show the same footage.

Looking alike is not enough: everything from one fixed camera does. What changes from moment to
moment must be the same too. All times here are slots of the fingerprints.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.fingerprints import Fingerprint
from crosslens.index.alignment import Alignment, Box, Outline, outline_of, refined, resample
from crosslens.index.same_picture import WORTH_ALIGNING, Verdict, worst_difference

_REACH = 25
"""As far as two copies' moments may lie apart."""
_COARSE_STEP = 5
_LAG = 4
_LONGEST_DOUBT = 3
_SHORTEST_INNER_MATCH = 15
"""Two passers-by may move alike for a second, so only the videos' ends may cut a match shorter."""
_TRACED_AT_ONCE = 90

_GRID = 48
_BLANK_LEVELS = 4
_NOISE_LEVELS = 3
_LEAST_MOTION = 0.05
_WORTH_TIMING = 0.7
_ALIKE = 0.75
_SAME_MOTION = 0.6
_TELLING_MOTION = 0.75
_MOST_STILL_DIFFERENCE = 0.6

_FINDING = np.dtype(
    [("fits", bool), ("blank", bool), ("evidence", int), ("shared", float), ("motion", float)]
)


@dataclass(frozen=True)
class Match:
    first: range
    second: range

    def swapped(self) -> "Match":
        return Match(self.second, self.first)

    def outdoes(self, other: "Match") -> bool:
        """Whether the other says the same again, or is a short echo of motion that repeats."""
        pairs = (self.first, other.first), (self.second, other.second)
        meets = [own.start < theirs.stop and theirs.start < own.stop for own, theirs in pairs]
        times_longer = len(self.first) / len(other.first)
        return (all(meets) and times_longer >= 1) or (any(meets) and times_longer >= 2)


class Footage:
    def __init__(self, fingerprint: bytes) -> None:
        self.fingerprint = prints = Fingerprint(fingerprint)
        self.length = prints.length
        self.outline = lru_cache(32)(lambda slot: outline_of(prints.frame(slot)))

    def within(self, start: int, stop: int, step: int = 1) -> range:
        return range(max(start, 0), min(stop, self.length), step)


def compare_footage(first: Footage, at: int, second: Footage, near: int) -> Match | Verdict:
    """The shared stretch around the first's slot `at`, if the second has it about slot `near`."""
    at, near = min(at, first.length - 1), min(near, second.length - 1)
    forward, backward = _best_frame(first, at, second, near), _best_frame(second, near, first, at)
    if max(forward[0], backward[0]) < WORTH_ALIGNING:
        return Verdict.UNRELATED
    if forward[0] >= backward[0]:
        return _match(first, at, second, forward[1]) or Verdict.LOOKALIKE
    found = _match(second, near, first, backward[1])
    return found.swapped() if found else Verdict.LOOKALIKE


def _best_frame(outer: Footage, at: int, inner: Footage, near: int) -> tuple[float, int]:
    """The inner video's frame that is most like a part of the outer one's. Ties go to `near`."""
    anchor: Outline | None = outer.outline(at)

    def scored(slot: int) -> tuple[float, int]:
        outline = inner.outline(slot)
        score = anchor.best_window(outline)[0] if anchor and outline else 0
        return score - 1e-4 * abs(slot - near), slot

    start = (near - _REACH) // _COARSE_STEP * _COARSE_STEP
    score, slot = max(map(scored, [near, *inner.within(start, near + _REACH + 1, _COARSE_STEP)]))
    if score < _WORTH_TIMING:
        return score, slot
    return max(map(scored, inner.within(slot - _COARSE_STEP // 2, slot + _COARSE_STEP // 2 + 1)))


def _match(outer: Footage, at: int, inner: Footage, near: int) -> Match | None:
    anchor, outline = outer.outline(at), inner.outline(near)
    assert anchor and outline
    frames = outer.fingerprint.frame(at), inner.fingerprint.frame(near)
    fit = refined(anchor.best_window(outline)[1], *frames, anchor.box)
    shape = fit.shape(_GRID)
    one = _Excerpt(outer, outer.within(at - _REACH, at + _REACH), fit.first, shape)
    other = _Excerpt(inner, inner.within(near - _REACH, near + _REACH), fit.second, shape)
    offset = _best_offset(one, other)
    if offset is None:  # Nothing moves, so the shorter can only match as a whole.
        spare = inner.length - outer.length
        offset = min(max(near - at, min(spare, 0)), max(spare, 0))
    both = outer.within(-offset, inner.length - offset)
    start, findings = _trace(outer, inner, fit, offset, both, at)
    run = max(_runs(findings, min(outer.length, inner.length)), key=len, default=range(0))
    if len(run) < _SHORTEST_INNER_MATCH and not _is_nearly_all(run, len(both)):
        return None
    return Match(_shifted(run, start), _shifted(run, start + offset))


class _Excerpt:
    """Frames on a common grid, and as rows at one brightness and contrast, so that fades vanish."""

    def __init__(self, footage: Footage, slots: range, box: Box, shape: tuple[int, int]) -> None:
        self.slots = slots
        self.pictures = resample(footage.fingerprint.frames(slots), box, shape)
        rows = self.pictures.reshape(len(slots), -1)
        contrast = rows.std(axis=1, keepdims=True)
        self.blank = contrast[:, 0] < _BLANK_LEVELS
        self.rows = (rows - rows.mean(axis=1, keepdims=True)) / contrast.clip(1)
        fainter = np.minimum(contrast[_LAG:], contrast[:-_LAG])
        change = (self.rows[_LAG:] - self.rows[:-_LAG]) * fainter * (fainter >= _BLANK_LEVELS)
        self.motion = change - change.clip(-_NOISE_LEVELS, _NOISE_LEVELS)
        """From each frame to a later one, less what may be noise."""
        self.energy = np.square(self.motion).mean(axis=1)


def _best_offset(one: _Excerpt, other: _Excerpt) -> int | None:
    """The shift in time under which most motion is shared, if any is."""
    shared = 2 * one.motion @ other.motion.T / one.motion.shape[1]
    agreement = shared / (one.energy[:, None] + other.energy + _LEAST_MOTION)
    if agreement.max(initial=0) < _SAME_MOTION:
        return None
    shifts = np.array(other.slots[:-_LAG]) - np.array(one.slots[:-_LAG])[:, None]
    totals = np.bincount((shifts - shifts.min()).ravel(), (agreement.clip(0) ** 4).ravel())
    return int(totals.argmax() + shifts.min())


def _trace(
    outer: Footage, inner: Footage, fit: Alignment, offset: int, both: range, at: int
) -> tuple[int, NDArray[np.void]]:
    """Findings outwards from `at` until the videos part, and the slot of the first of them."""
    shape = fit.shape(_GRID)

    def findings(start: int, stop: int) -> NDArray[np.void]:
        wide = range(max(start - _LAG, both.start), min(stop + _LAG, both.stop))
        one = _Excerpt(outer, wide, fit.first, shape)
        other = _Excerpt(inner, _shifted(wide, offset), fit.second, shape)
        return _compare(one, other)[start - wide.start : stop - wide.start]

    at = min(max(at, both.start), both.stop)
    start, stop = max(at - _REACH, both.start), min(at + _REACH, both.stop)
    pieces = [findings(start, stop)]
    while start > both.start and pieces[0]["fits"][: _LONGEST_DOUBT + 1].any():
        start, until = max(start - _TRACED_AT_ONCE, both.start), start
        pieces.insert(0, findings(start, until))
    while stop < both.stop and pieces[-1]["fits"][-_LONGEST_DOUBT - 1 :].any():
        since, stop = stop, min(stop + _TRACED_AT_ONCE, both.stop)
        pieces.append(findings(since, stop))
    return start, np.concatenate(pieces)


def _compare(one: _Excerpt, other: _Excerpt) -> NDArray[np.void]:
    """A frame fits if it has the same pixels, or looks alike and moves alike."""
    found = np.zeros(len(one.slots), _FINDING)
    cells = one.rows.shape[1]
    found["blank"] = one.blank & other.blank
    found["motion"][:-_LAG] = (one.energy + other.energy) / 2
    found["shared"][:-_LAG] = np.vecdot(one.motion, other.motion) / cells
    alike = np.vecdot(one.rows, other.rows) / cells > _ALIKE
    same = alike & (worst_difference(one.pictures, other.pictures) < _MOST_STILL_DIFFERENCE)
    # Nothing wraps around in these rolls, since the last frames have no motion.
    moves_alike = found["shared"] > _SAME_MOTION * found["motion"] + _LEAST_MOTION
    moves_alike &= alike & np.roll(alike, -_LAG)
    is_telling = moves_alike & (found["shared"] > _TELLING_MOTION * found["motion"])
    found["evidence"] = is_telling * (1 + (same & np.roll(same, -_LAG)))
    found["fits"] = found["blank"] | same | moves_alike | np.roll(moves_alike, _LAG)
    return found


def _runs(findings: NDArray[np.void], shortest: int) -> list[range]:
    """Stretches that fit and have changes in common, or else are all of the shorter video.

    A shared title card or an empty street is neither. One cut between lookalikes is too little.
    """
    fitting, runs = np.flatnonzero(findings["fits"]), []
    for slots in np.split(fitting, np.flatnonzero(np.diff(fitting) > _LONGEST_DOUBT + 1) + 1):
        if findings["blank"][slots].all():
            continue
        run = range(slots[0], slots[-1] + 1)
        inside = findings[run.start : max(run.stop - _LAG, run.start)]
        has_moved_alike = inside["evidence"].sum() > _LAG
        unshared = (_SAME_MOTION * inside["motion"] - inside["shared"]).sum()
        is_still = unshared < _LEAST_MOTION * len(run)
        if has_moved_alike or (is_still and _is_nearly_all(run, shortest)):
            runs.append(run)
    return runs


def _is_nearly_all(run: range, length: int) -> bool:
    return len(run) >= length - min(_LONGEST_DOUBT, length // 5)


def _shifted(slots: range, offset: int) -> range:
    return range(slots.start + offset, slots.stop + offset)
