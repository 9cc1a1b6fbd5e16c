"""Tell a drawing's lines from what they are drawn on: a screen, or unevenly lit paper."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from crosslens.corpus.errors import InputError

Mask = NDArray[np.bool_]
Plane = NDArray[np.float32]

_FAINTEST_INK = 0.08
_COARSE = 96


def find_lines(picture: Image.Image) -> tuple[Plane, Mask]:
    """How strongly each pixel stands out from the paper, from 0 to 1, and which are lines."""
    darkness = _darkness(picture)
    if not darkness.max() > _FAINTEST_INK:
        raise InputError("The sketch is blank.")
    grain = np.quantile(darkness[::3, ::3], 0.6)
    strong = np.quantile(darkness[darkness >= min(4 * grain + 0.04, darkness.max())], 0.9)
    faint = max(0.25 * strong, min(2.5 * grain, 0.5 * strong))
    found = darkness > faint
    box = bounds(found)
    found[box] = _without_litter(_touching(found[box], darkness[box] > 0.55 * strong))
    return darkness, found


def bounds(mask: Mask) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _touching(faint: Mask, strong: Mask) -> Mask:
    """Hysteresis. scikit-image's own takes several times as long."""
    labels, count = ndimage.label(faint)
    return np.asarray(np.bincount(labels[strong], minlength=count + 1) > 0).take(labels)


def _darkness(picture: Image.Image) -> Plane:
    grey = np.asarray(picture.convert("L"), np.float32)
    paper = _paper(grey)
    is_photo = paper.min() < paper.max()
    on_sheet = _sheet(paper) if is_photo else True
    contrast = (grey - paper) * on_sheet
    light_on_dark = (contrast * contrast * contrast).mean() > 0
    # The darkest channel shows yellow on white; the brightest shows blue on black.
    bands = [np.asarray(band) for band in picture.split()]
    channel = 255 - np.maximum.reduce(bands) if light_on_dark else np.minimum.reduce(bands)
    grey = channel.astype(np.float32)
    paper = _paper(grey)
    if is_photo:  # Even out the sensor's noise.
        grey = ndimage.gaussian_filter(grey, 0.7)
    return np.asarray(np.clip((paper - grey) / np.maximum(paper, 64), 0, 1) * on_sheet, np.float32)


def _paper(grey: Plane) -> Plane:
    """The background's brightness: one level on a screen, a smooth surface under a lamp."""
    frame = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    level = np.median(frame)
    if np.mean(frame == level) > 0.5 and np.mean(grey == level) > 0.25:
        return np.full_like(grey, level)
    return _resized(ndimage.median_filter(_coarse(grey), 9, mode="nearest"), grey)


def _sheet(paper: Plane) -> Mask:
    """Where the sheet is. Its edges, and the table around it, would otherwise pass for lines."""
    coarse = _coarse(paper) + 20
    even = ndimage.maximum_filter(coarse, 7) < 1.35 * ndimage.minimum_filter(coarse, 7)
    regions, count = ndimage.label(even)
    middle = np.median(coarse[_COARSE // 3 : -_COARSE // 3, _COARSE // 3 : -_COARSE // 3])
    ratios = np.asarray(ndimage.mean(coarse, regions, range(1, count + 1))) / middle
    sheet = np.append(False, (ratios > 0.62) & (ratios < 1.6))[regions]
    return _resized(ndimage.binary_fill_holes(sheet).astype(np.float32), paper) > 0.5


def _coarse(plane: Plane) -> Plane:
    return np.asarray(Image.fromarray(plane).resize((_COARSE, _COARSE), Image.Resampling.NEAREST))


def _resized(plane: Plane, like: Plane) -> Plane:
    height, width = like.shape
    return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))


def _without_litter(found: Mask) -> Mask:
    """Drop specks away from the drawing, which would otherwise decide its size and centre."""
    labels, _ = ndimage.label(found, np.ones((3, 3)))
    areas = np.bincount(labels[found])
    rows, columns = bounds((areas >= min(0.01 * areas.sum(), areas.max())).take(labels))
    reach = (max(rows.stop - rows.start, columns.stop - columns.start) - 1) // 5
    nearby = tuple(
        slice(max(each.start - reach - 1, 0), each.stop + reach) for each in (rows, columns)
    )
    kept = np.bincount(labels[nearby][found[nearby]], minlength=len(areas)) > 0
    return np.asarray(kept.take(labels))
