"""Find where one grey picture lies in another that was cropped, scaled or given borders.

It works on pixels and not on key points, which small, smooth or blocky pictures lack.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]
Box = NDArray[np.float64]
"""[[top, bottom], [left, right]], in pixels."""

_SMALLEST_CROP = 0.4
"""Of each side."""
_FLAT_LEVELS = 4
_OUTLINE_SIDE = 32
_CELLS = 8
_STEPS = 20
_EDGE = 0.03


@dataclass(frozen=True)
class Alignment:
    """Two boxes that show the same, if anything does."""

    first: Box
    second: Box

    def shape(self, most: int) -> tuple[int, int]:
        """A grid on which the smaller of the two is still sharp."""
        sides = np.minimum(np.diff(self.first), np.diff(self.second))[:, 0] / 2
        rows, columns = (sides * min(most / sides.max(), 1)).clip(8).round().astype(int)
        return rows, columns


class Outline:
    """The broad shapes of a picture, within its borders."""

    def __init__(self, pixels: Pixels, box: Box) -> None:
        self.box = box
        self._small = resample(pixels, box, (_OUTLINE_SIDE, _OUTLINE_SIDE))
        self._small -= self._small.mean()

    def best_window(self, inner: "Outline") -> tuple[float, Alignment]:
        """The part of this picture most like the whole of `inner`, and their correlation."""
        spans, filters = _windows()
        rows = np.matmul(inner._whole.T, self._filtered()).reshape(len(spans), -1)
        scores = rows @ filters.reshape(len(spans), -1).T / self._norms
        best = np.unravel_index(scores.argmax(), scores.shape)
        window = self.box[:, :1] + spans[list(best)] * np.diff(self.box)
        return float(scores[best]), Alignment(window, inner.box)

    @cached_property
    def _whole(self) -> Pixels:
        whole = _windows()[1][0]
        spectrum = whole @ self._small @ whole.T
        spectrum[0, 0] = 0
        return spectrum / (np.linalg.norm(spectrum) + 1)

    def _filtered(self) -> Pixels:
        """(span, frequency, column)."""
        filters = _windows()[1]
        return (filters.reshape(-1, _OUTLINE_SIDE) @ self._small).reshape(filters.shape)

    @cached_property
    def _norms(self) -> Pixels:
        """Of each window's spectrum, less its mean, without making one: |A B'|^2 = <A'A, B'B>."""
        filtered = self._filtered()
        means = filtered[:, 0] @ _windows()[1][:, 0].T
        power = _grams(filtered) @ _filter_grams().T - np.square(means)
        return np.sqrt(power.clip(0)) + 1


def _grams(banks: Pixels) -> Pixels:
    return (np.ascontiguousarray(banks.mT) @ banks).reshape(len(banks), -1)


@cache
def _filter_grams() -> Pixels:
    return _grams(_windows()[1])


@cache
def _windows() -> tuple[NDArray[np.float64], Pixels]:
    """Every span that a crop may keep of one side, the whole first, and a filter bank for each.

    The filters are cosines, weighted by frequency so that a bright sky over dark ground is no
    match in itself. Being separable, they score all 8,281 windows in one product of matrices.
    """
    lengths = range(_STEPS, round(_SMALLEST_CROP * _STEPS) - 1, -1)
    spans = np.array([(at, at + n) for n in lengths for at in range(_STEPS - n + 1)]) / _STEPS
    order = np.arange(_CELLS)
    cosines = np.cos(np.pi * np.outer(order, order + 0.5) / _CELLS) * (0.3 + order[:, None]) ** 0.6
    cells = [_weights(_OUTLINE_SIDE, span * _OUTLINE_SIDE, _CELLS) for span in spans]
    return spans, (cosines @ np.array(cells)).astype(np.float32)


def outline_of(grey: NDArray[np.uint8]) -> Outline | None:
    """Flat borders are left out, of any colour and however nested. None for a blank picture."""
    pixels = grey.astype(np.float32)
    box = np.array([[0, pixels.shape[0]], [0, pixels.shape[1]]])
    for step, axis in enumerate((0, 1, 0, 1)):
        inside = pixels[slice(*box[0]), slice(*box[1])]
        if step == 2 and inside.shape == pixels.shape:
            break
        varied = np.flatnonzero(inside.std(axis=1 - axis) > _FLAT_LEVELS)
        if len(varied) < _CELLS:
            return None
        box[axis] = box[axis, 0] + [varied[0], varied[-1] + 1]
    return Outline(pixels, box.astype(float))


def refined(rough: Alignment, first: NDArray[Any], second: NDArray[Any], bounds: Box) -> Alignment:
    """Move the first box by Gauss-Newton steps until it fits, then cut both to `bounds`."""
    moving, fixed = (_part(box, [_EDGE, 1 - _EDGE]) for box in (rough.first, rough.second))
    first = first.astype(np.float32)
    for cells in (14, 36):
        target = resample(second, fixed, (cells, cells))
        place = (np.arange(cells, dtype=np.float32) + 0.5) / cells
        down, across = np.gradient(target)
        down_end, across_end = down * place[:, None], across * place
        causes = [
            down - down_end,
            down_end,
            across - across_end,
            across_end,
            target - target.mean(),
        ]
        design = np.reshape(causes, (5, -1)).astype(float)
        for _ in range(3):
            seen = resample(first, moving, (cells, cells))
            error = (with_levels_of(target, seen) - target).ravel()
            # What only one of them shows, such as a passer-by, must not pull.
            weighted = design / (1 + np.square(error / (3 * np.abs(error).mean() + 1)))
            step = np.linalg.solve(weighted @ design.T + np.eye(5), weighted @ error)[:4]
            moving = moving - step.clip(-1, 1).reshape(2, 2) * np.diff(moving) / cells
    shares = (_part(bounds, [_EDGE, 1 - _EDGE]) - moving[:, :1]) / np.diff(moving)
    shares = shares.clip([0, 0.75], [0.25, 1])
    return Alignment(_part(moving, shares), _part(fixed, shares))


def resample(pixels: NDArray[Any], box: Box, shape: tuple[int, int]) -> Pixels:
    """A box of the last two axes, smoothed onto a grid."""
    rows, columns = (_weights(pixels.shape[axis - 2], box[axis], shape[axis]) for axis in (0, 1))
    return rows @ pixels.astype(np.float32, copy=False) @ columns.T


def with_levels_of(model: Pixels, pixels: Pixels) -> Pixels:
    """`pixels` with the brightness and contrast of `model`, picture by picture."""
    over: dict[str, Any] = {"axis": (-2, -1), "keepdims": True}
    gain = (model.std(**over) + 1) / (pixels.std(**over) + 1)
    return (pixels - pixels.mean(**over)) * gain + model.mean(**over)


def _part(box: Box, shares: Any) -> Box:
    return box[:, :1] + np.diff(box) * shares


def _weights(length: int, span: NDArray[np.float64], cells: int) -> Pixels:
    start, step = float(span[0]), float(span[1] - span[0]) / cells
    centres = (start - 0.5 + step * (np.arange(cells, dtype=np.float32) + 0.5)).clip(0, length - 1)
    distances = (np.arange(length, dtype=np.float32) - centres[:, None]) / (1.5 * max(step, 1))
    weights = np.square(np.maximum(1 - np.square(distances), 0))
    return weights / weights.sum(axis=1, keepdims=True)
