"""Decide from two thumbnails whether one picture is a copy of the other."""

import io
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from crosslens.index.alignment import (
    Alignment,
    Pixels,
    outline_of,
    refined,
    resample,
    with_levels_of,
)

WORTH_ALIGNING = 0.8
"""The correlation of two outlines, which unrelated pictures seldom reach."""

_GRID = 128
_COLOUR_GRID = (12, 12)
_PATCH = 5
_NOISE_LEVELS = 8
_MOST_DIFFERENCE = 0.9
_MOST_COLOUR_LEVELS = 20
_SAME_DETAIL = 0.75
_NO_DETAIL = 0.25


class Verdict(Enum):
    UNRELATED = auto()
    LOOKALIKE = auto()
    COPY = auto()


class Thumbnail:
    def __init__(self, jpeg: bytes) -> None:
        picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        picture.draft("YCbCr", picture.size)
        channels = np.asarray(picture.convert("YCbCr")).transpose(2, 0, 1).copy()
        self.grey, self.colours = channels[0], channels[1:]
        self.outline = outline_of(self.grey)


class Rough(NamedTuple):
    outer: Thumbnail
    inner: Thumbnail
    alignment: Alignment


def roughly_aligned(first: Thumbnail | None, second: Thumbnail | None) -> Rough | None:
    """Which of the two may be cut from the other, and where."""
    if not (first and first.outline and second and second.outline):
        return None
    forward, first_outside = first.outline.best_window(second.outline)
    backward, second_outside = second.outline.best_window(first.outline)
    if max(forward, backward) < WORTH_ALIGNING:
        return None
    if forward >= backward:
        return Rough(first, second, first_outside)
    return Rough(second, first, second_outside)


def compare_pictures(first: Thumbnail | None, second: Thumbnail | None) -> Verdict:
    if not (rough := roughly_aligned(first, second)):
        return Verdict.UNRELATED
    outer, inner, alignment = rough
    assert outer.outline
    fit = refined(alignment, outer.grey, inner.grey, outer.outline.box)
    shape = fit.shape(_GRID)
    greys = resample(outer.grey, fit.first, shape), resample(inner.grey, fit.second, shape)
    colours = resample(outer.colours, fit.first, _COLOUR_GRID)
    colours -= resample(inner.colours, fit.second, _COLOUR_GRID)
    is_copy = (
        np.abs(colours).max() <= _MOST_COLOUR_LEVELS
        and worst_difference(*greys) <= _MOST_DIFFERENCE
        and _detail_agreement(*greys) >= _SAME_DETAIL
    )
    return Verdict.COPY if is_copy else Verdict.LOOKALIKE


def _detail_agreement(one: Pixels, other: Pixels) -> float:
    """Two stretches of sand differ by no more than noise, but their grain does not correlate."""
    first, second = (each - uniform_filter(each, _PATCH + 2) for each in (one, other))
    return float(((first * second).mean() + _NO_DETAIL) / (first.std() * second.std() + _NO_DETAIL))


def worst_difference(one: Pixels, other: Pixels) -> Pixels:
    """The difference in the patch where it is largest, as a share of that patch's contrast."""

    def around(values: Pixels) -> Pixels:
        return uniform_filter(values, _PATCH, axes=(-2, -1))

    other = with_levels_of(one, other)
    both = (one + other) / 2
    contrast = around(np.square(both)) - np.square(around(both))
    share = around(np.square(one - other)) / (contrast + _NOISE_LEVELS**2)
    return np.sqrt(share.max(axis=(-2, -1)))
