"""Redraw any sketch the same way: black lines of one width, centred on white.

The encoder then sees the shape, and not the pen, the paper or the framing.
"""

import codecs

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from skimage.morphology import skeletonize

from crosslens.corpus.errors import InputError, NotAPictureError
from crosslens.corpus.lines import Mask, bounds, find_lines
from crosslens.corpus.pictures import decode_picture, size_within
from crosslens.corpus.strokes import Strokes, parse_strokes

VERSION = 1
"""Raise it when the drawing changes: cached sketch vectors are keyed by it."""

# Picked on seen Sketchy classes, where wide margins and thin lines did best.
SIDE = 448
MARGIN = 88
LINE_WIDTH = 5.0
_WIDTH_SLACK = 1.5

_READ_SIDE = 600
_FILLED_RADIUS = 12
_CANVAS = SIDE - 2 * MARGIN + 16
"""Lines are drawn on this middle part, which leaves room for their width."""


def read_sketch(sketch: bytes | Strokes) -> Image.Image:
    """Strokes, or the bytes of a picture or of strokes as JSON, as the encoder should see them."""
    if not isinstance(sketch, bytes):
        return draw_strokes(sketch)
    if (text := sketch.removeprefix(codecs.BOM_UTF8).lstrip())[:1] in (b"[", b"{"):
        return draw_strokes(parse_strokes(text))
    try:
        pixels = decode_picture(sketch, _READ_SIDE).pixels
    except NotAPictureError as error:
        raise InputError(f"{str(error).rstrip('.')}, or strokes as plain JSON.") from None
    if np.asarray(pixels).min() > 230:  # White lines on transparency show only against black.
        pixels = decode_picture(sketch, _READ_SIDE, "black").pixels
    return normalise_sketch(pixels.resize(size_within(pixels, 2 * _READ_SIDE), reducing_gap=2))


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
    canvas = Image.new("1", (_CANVAS, _CANVAS))
    pen = ImageDraw.Draw(canvas)
    for line in lines:
        placed = np.round((line - (low + high) / 2) * scale + _CANVAS / 2).ravel().tolist()
        pen.line(placed[:2] + placed, fill=1)  # The repeated point makes a lone dot show.
    return _ink(_coverage(np.asarray(canvas), LINE_WIDTH / 2))


def normalise_sketch(picture: Image.Image) -> Image.Image:
    """Redraw a picture of a sketch: dark or light lines, on a screen or on unevenly lit paper."""
    darkness, found = find_lines(picture)
    box = bounds(found)
    near_lines = darkness[box] * ndimage.maximum_filter(found[box], 3)
    cropped = np.asarray(_centred(Image.fromarray(near_lines)))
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


def _centred(drawing: Image.Image) -> Image.Image:
    scale = (SIDE - 2 * MARGIN) / max(drawing.size)
    width, height = (max(round(side * scale), 1) for side in drawing.size)
    canvas = Image.new("F", (_CANVAS, _CANVAS))
    resized = drawing.resize((width, height), Image.Resampling.BICUBIC)
    canvas.paste(resized, ((_CANVAS - width) // 2, (_CANVAS - height) // 2))
    return canvas


def _with_usual_width(lines: Mask) -> Image.Image:
    """Thin or thicken all lines alike. Redrawing from their skeleton alone would lose details."""
    skeleton = skeletonize(lines)
    half_width = lines.sum() / max(skeleton.sum(), 1) / 2
    if half_width > _FILLED_RADIUS:
        return _ink(lines.astype(float))
    excess = half_width - np.clip(
        half_width, LINE_WIDTH / 2 / _WIDTH_SLACK, LINE_WIDTH / 2 * _WIDTH_SLACK
    )
    if excess < 0:
        return _ink(_coverage(lines, 0.5 - excess))
    thinned = np.clip(ndimage.distance_transform_edt(lines) - excess, 0, 1) if excess else lines
    return _ink(np.maximum(thinned, _coverage(skeleton, LINE_WIDTH / 3)))


def _coverage(centre_lines: Mask, radius: float) -> NDArray[np.float64]:
    """A round, soft pen on each pixel of the lines: far quicker than a distance transform."""
    reach = int(radius + 0.5)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    pen = np.clip(radius + 0.5 - np.sqrt(down**2 + across**2), 0, 1)
    coverage, centres = np.zeros(centre_lines.size), np.flatnonzero(centre_lines)
    for spot in np.argsort(pen):  # The darkest last.
        coverage[centres + down[spot] * _CANVAS + across[spot]] = pen[spot]
    return coverage.reshape(centre_lines.shape)


def _ink(coverage: NDArray[np.float64]) -> Image.Image:
    drawn = Image.fromarray(255 - (coverage * 255).astype(np.uint8))
    return ImageOps.expand(drawn, (SIDE - _CANVAS) // 2, "white").convert("RGB")
