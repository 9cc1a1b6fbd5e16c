import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from benchmarks.sketch_forms import FORMS
from crosslens import InputError
from crosslens.corpus.sketches import _coverage, draw_strokes, read_sketch
from support import encoded

HOUSE = [
    [[0, 0, 50, 100, 100, 0], [100, 40, 0, 40, 100, 100]],
    [[40, 40, 60, 60], [100, 70, 70, 100]],
]


def farthest_apart(first, second):
    """How far any ink of one drawing lies from the other's, in pixels of 448."""
    a, b = (np.asarray(each.convert("L")) < 128 for each in (first, second))
    return max(ndimage.distance_transform_edt(~x)[y].max() for x, y in ((a, b), (b, a)))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_sketch_is_redrawn_like_its_strokes(form):
    clean = draw_strokes(HOUSE).convert("L").resize((256, 256), Image.Resampling.BOX)
    assert farthest_apart(read_sketch(FORMS[form](clean)), draw_strokes(HOUSE)) < 10


@settings(max_examples=15)
@given(st.floats(1e-3, 1e4), st.floats(-1e4, 1e4))
def test_strokes_may_use_any_coordinates(scale, shift):
    moved = [(np.array(stroke) * scale + shift).tolist() for stroke in HOUSE]
    assert farthest_apart(read_sketch(moved), draw_strokes(HOUSE)) < 2


def test_a_file_of_neither_kind_is_told_both():
    with pytest.raises(InputError, match=r"not a JPEG.*or strokes as plain JSON"):
        read_sketch(b"// A house\n" + json.dumps(HOUSE).encode())


def test_the_pen_equals_a_distance_transform():
    lines = np.pad(np.random.default_rng(0).random((272, 272)) < 0.03, 8)
    for radius in (0.6, 5 / 3, 2.5):
        expected = np.clip(radius + 0.5 - ndimage.distance_transform_edt(~lines), 0, 1)
        assert np.allclose(_coverage(lines, radius), expected)


def test_quick_draw_records_with_times_are_read():
    timed = [[xs, ys, list(range(len(xs)))] for xs, ys in HOUSE]
    for record in (timed, {"drawing": timed}, {"drawing": json.dumps(timed)}):
        assert read_sketch(json.dumps(record).encode()) == draw_strokes(HOUSE)


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (3000, 2), (7, 5)])
def test_odd_pictures_give_a_drawing_or_a_sentence(size):
    noise = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    try:
        assert read_sketch(encoded(Image.fromarray(noise))).size == (448, 448)
    except InputError as error:
        assert "blank" in str(error)


@pytest.mark.parametrize("colour", [(255, 255, 255, 255), (0, 0, 0, 255), (0, 0, 0, 0)])
def test_a_blank_sketch_is_refused(colour):
    with pytest.raises(InputError, match="blank"):
        read_sketch(encoded(Image.new("RGBA", (50, 50), colour)))
