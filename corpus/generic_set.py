"""A small labelled set that belongs to no one's training data, made from the sample pictures."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from crosslens.corpus.pictures import decode_picture
from crosslens.corpus.records import Record
from crosslens.corpus.samples import CAPTIONS, sample_paths

_SIDE = 256
_VIEWS = ((0, 0, 1, 1), (0, 0, 0.7, 0.7), (0.3, 0.3, 1, 1), (0.25, 0.2, 0.75, 0.7))
_NAMES = {
    "astronaut.png": ("astronaut", "a woman in a space suit"),
    "brick.png": ("bricks", "rectangular paving stones"),
    "camera.png": ("cameraman", "a photographer in a black coat"),
    "cell.png": ("a cell", "a bright round blob on grey"),
    "chelsea.png": ("cat", "a close-up of a pet's face"),
    "clock_motion.png": ("clock", "something round with motion blur"),
    "coffee.png": ("coffee", "a hot drink with a spoon"),
    "coins.png": ("coins", "old money"),
    "grass.png": ("grass", "a lawn in black and white"),
    "gravel.png": ("pebbles", "small stones"),
    "horse.png": ("horse", "the outline of an animal"),
    "hubble_deep_field.jpg": ("galaxies", "stars in the night sky"),
    "ihc.png": ("histology", "a biopsy slide"),
    "retina.jpg": ("retina", "blood vessels inside an eye"),
    "rocket.jpg": ("rocket", "a launch site in the evening"),
    "text.png": ("handwriting", "mathematics notes"),
}


def generic_records() -> Iterator[Record]:
    """Four views of each picture, three texts, and its edges as a sketch, all with one label."""
    for path in sample_paths():
        pixels, label = decode_picture(path.read_bytes()).pixels, {"label": f"sample {path.stem}"}
        texts = [(CAPTIONS[path.name], *_NAMES[path.name]), *[()] * (len(_VIEWS) - 1)]
        for number, (view, own) in enumerate(zip(_VIEWS, texts, strict=True)):
            box = np.multiply(view, pixels.size * 2).tolist()
            read = partial(_file, pixels.resize((_SIDE, _SIDE), box=box))
            yield Record(f"{path.name} {number}", read=read, texts=own, metadata=label)
        read = partial(_edges, pixels.resize((_SIDE, _SIDE)))
        yield Record(f"{path.name} sketch", read=read, metadata=label, is_sketch=True)


def _edges(pixels: Image.Image) -> bytes:
    from skimage.feature import canny

    lines = canny(np.asarray(pixels.convert("L")), 2.5, 0.7, 0.9, use_quantiles=True)
    return _file(Image.fromarray(~lines))


def _file(pixels: Image.Image) -> bytes:
    pixels.save(output := io.BytesIO(), "BMP")
    return output.getvalue()
