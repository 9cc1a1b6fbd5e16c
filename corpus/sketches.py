"""Redraw any sketch the same way: black lines of one width, centred on white.

The encoder then sees the shape, and not the pen, the paper or the framing.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from skimage.filters import apply_hysteresis_threshold
from skimage.morphology import skeletonize

from crosslens.corpus.errors import InputError
from crosslens.corpus.pictures import decode_picture

Strokes = Sequence[Sequence[Sequence[float]]]
Mask = NDArray[np.bool_]

SIDE = 448
MARGIN = 88
LINE_WIDTH = 5.0
SLACK = 1.5
READ_SIDE = 768
"""A sketch file is decoded at about this size, where a pencil line is still a pixel wide."""

_FILLED_RADIUS = 12
_FAINTEST_INK = 0.08


def read_sketch(sketch: bytes | Strokes) -> Image.Image:
    """A picture file or strokes, as the encoder should see it."""
    if isinstance(sketch, bytes):
        pixels = decode_picture(sketch, READ_SIDE).pixels
        pixels.thumbnail((2 * READ_SIDE, 2 * READ_SIDE))
        return normalise_sketch(pixels)
    return draw_strokes(sketch)


def draw_strokes(strokes: Strokes) -> Image.Image:
    """Draw Quick, Draw! strokes, `[xs, ys]` or `[xs, ys, times]`, in any coordinate range."""
    if any(len(stroke) not in (2, 3) or len(stroke[0]) != len(stroke[1]) for stroke in strokes):
        raise InputError("Each stroke must be [xs, ys], two lists of the same length.")
    lines = [np.array(stroke[:2], float).T for stroke in strokes if len(stroke[0])]
    if not lines:
        raise InputError("The sketch has no strokes.")
    points = np.concatenate(lines)
    if not (np.abs(points) < 1e12).all():
        raise InputError("Stroke coordinates must be finite numbers below 1e12.")
    low, high = points.min(axis=0), points.max(axis=0)
    scale = (SIDE - 2 * MARGIN) / max((high - low).max(), 1e-9)
    canvas = Image.new("1", (SIDE, SIDE))
    pen = ImageDraw.Draw(canvas)
    for line in lines:
        placed = np.round((line - (low + high) / 2) * scale + SIDE / 2).ravel().tolist()
        pen.line(placed[:2] + placed, fill=1)  # The repeated point makes a lone dot show.
    return _ink(_coverage(np.asarray(canvas), LINE_WIDTH / 2))


def normalise_sketch(picture: Image.Image) -> Image.Image:
    """Redraw a picture of a sketch: dark or light lines, on a screen or on unevenly lit paper."""
    darkness, found = _find_lines(picture)
    rows, columns = np.nonzero(found)
    box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    near_lines = darkness * ndimage.maximum_filter(found, 3)
    cropped = np.asarray(_centred(Image.fromarray(near_lines).crop(box)))
    # Cutting at a share of the nearby peak keeps faint lines without fusing bold ones.
    lines = cropped > np.maximum(0.55 * ndimage.maximum_filter(cropped, 7), 0.02)
    return _with_usual_width(lines)


def scribbles(count: int, seed: int = 0) -> list[Image.Image]:
    """Random drawings of nothing: their mean vector is what "a sketch" means to a backbone."""
    random = np.random.default_rng(seed)

    def stroke() -> list[list[float]]:
        steps = random.integers(4, 40)
        turns = random.normal(random.normal(0, 0.2), random.uniform(0.05, 0.6), steps)
        heading = random.uniform(0, 2 * np.pi) + turns.cumsum()
        moves = np.array([np.cos(heading), np.sin(heading)]) * random.uniform(3, 12)
        return list((random.normal(0, 35, (2, 1)) + moves.cumsum(axis=1)).tolist())

    return [draw_strokes([stroke() for _ in range(random.integers(2, 12))]) for _ in range(count)]


def _find_lines(picture: Image.Image) -> tuple[NDArray[np.float32], Mask]:
    """How much darker than its paper each pixel is, from 0 to 1, and which pixels are lines."""
    # The darkest channel shows yellow on white; the brightest shows blue on black.
    red, green, blue = (np.asarray(band) for band in picture.split())
    darkest, brightest = (
        np.minimum.reduce([red, green, blue]),
        np.maximum.reduce([red, green, blue]),
    )
    darkness = _darker_than_paper(255 - brightest if _is_light_on_dark(picture) else darkest)
    if not darkness.max() > _FAINTEST_INK:
        raise InputError("The sketch is blank.")
    grain = np.quantile(darkness[::3, ::3], 0.6)
    strong = np.quantile(darkness[darkness >= min(4 * grain + 0.04, darkness.max())], 0.9)
    faint = max(0.25 * strong, min(2.5 * grain, 0.5 * strong))
    return darkness, _without_litter(apply_hysteresis_threshold(darkness, faint, 0.55 * strong))


def _is_light_on_dark(picture: Image.Image) -> bool:
    grey = np.asarray(picture.convert("L"), np.float32)
    contrast = grey - _paper(grey)
    return bool((contrast * contrast * contrast).mean() > 0)


def _paper(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """The background's brightness: one level on a screen, a smooth surface under a lamp."""
    frame = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    level = np.median(frame)
    if np.mean(frame == level) > 0.5 and np.mean(grey == level) > 0.25:
        return np.full_like(grey, level)
    coarse = np.asarray(Image.fromarray(grey).resize((96, 96), Image.Resampling.NEAREST))
    smooth = Image.fromarray(ndimage.median_filter(coarse, 9, mode="nearest"))
    return np.asarray(smooth.resize(grey.shape[::-1], Image.Resampling.BILINEAR))


def _darker_than_paper(channel: NDArray[np.uint8]) -> NDArray[np.float32]:
    grey = channel.astype(np.float32)
    paper = _paper(grey)
    if paper.min() < paper.max():  # A photo: even out the sensor's noise.
        grey = ndimage.gaussian_filter(grey, 0.7)
    return np.asarray(np.clip((paper - grey) / np.maximum(paper, 64), 0, 1), np.float32)


def _without_litter(found: Mask) -> Mask:
    """Drop specks away from the drawing, which would otherwise decide its size and centre."""
    labels, _ = ndimage.label(found, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    rows, columns = np.nonzero((areas >= min(0.01 * areas.sum(), areas.max()))[labels])
    reach = max(np.ptp(rows), np.ptp(columns)) // 5 + 1
    nearby = labels[
        max(rows.min() - reach, 0) : rows.max() + reach,
        max(columns.min() - reach, 0) : columns.max() + reach,
    ]
    return np.asarray(found & (np.bincount(nearby.ravel(), minlength=len(areas)) > 0)[labels])


def _centred(drawing: Image.Image) -> Image.Image:
    scale = (SIDE - 2 * MARGIN) / max(drawing.size)
    width, height = (max(round(side * scale), 1) for side in drawing.size)
    canvas = Image.new("F", (SIDE, SIDE))
    resized = drawing.resize((width, height), Image.Resampling.BICUBIC)
    canvas.paste(resized, ((SIDE - width) // 2, (SIDE - height) // 2))
    return canvas


def _with_usual_width(lines: Mask) -> Image.Image:
    """Thin or thicken all lines alike. Redrawing from their skeleton alone would lose details."""
    depth, skeleton = ndimage.distance_transform_edt(lines), skeletonize(lines)
    half_width = lines.sum() / max(skeleton.sum(), 1) / 2
    if half_width > _FILLED_RADIUS:
        return _ink(lines.astype(float))
    excess = half_width - np.clip(half_width, LINE_WIDTH / 2 / SLACK, LINE_WIDTH / 2 * SLACK)
    if excess < 0:
        return _ink(_coverage(lines, 0.5 - excess))
    return _ink(np.maximum(np.clip(depth - excess, 0, 1), _coverage(skeleton, LINE_WIDTH / 3)))


def _coverage(centre_lines: Mask, radius: float) -> NDArray[np.float64]:
    return np.clip(radius + 0.5 - ndimage.distance_transform_edt(~centre_lines), 0, 1)


def _ink(coverage: NDArray[np.float64]) -> Image.Image:
    return ImageOps.invert(Image.fromarray((coverage * 255).astype(np.uint8))).convert("RGB")
