"""One clean sketch, in the forms in which people really bring theirs."""

import io

import numpy as np
from PIL import Image, ImageFilter, ImageOps


def _file(picture: Image.Image, format: str = "PNG", **options: int) -> bytes:
    picture.save(output := io.BytesIO(), format, **options)
    return output.getvalue()


def transparent(clean: Image.Image) -> bytes:
    strokes = Image.new("RGBA", clean.size)
    strokes.putalpha(ImageOps.invert(clean))
    return _file(strokes)


def white_on_transparent(clean: Image.Image) -> bytes:
    strokes = Image.new("RGBA", clean.size, "white")
    strokes.putalpha(ImageOps.invert(clean))
    return _file(strokes)


def light_on_dark(clean: Image.Image) -> bytes:
    return _file(ImageOps.colorize(clean, black="#e8e8c0", white="#202838"))


def small_in_a_corner(clean: Image.Image) -> bytes:
    canvas = Image.new("L", (4 * clean.width, 3 * clean.height), 255)
    canvas.paste(clean, (30, 2 * clean.height - 20))
    return _file(canvas)


def thick_marker(clean: Image.Image) -> bytes:
    large = clean.resize((3 * clean.width, 3 * clean.height), Image.Resampling.BICUBIC)
    return _file(ImageOps.colorize(large.filter(ImageFilter.MinFilter(7)), "#1040d0", "white"))


def pencil_photo(clean: Image.Image, on_table: bool = False) -> bytes:
    """Simulated: grainy grey lines on tinted paper, uneven light, a shadow, tilt, blur, JPEG."""
    random = np.random.default_rng(int(np.asarray(clean).sum()))
    paper = Image.new("L", (1600, 1200), 255)
    paper.paste(clean.resize((900, 900), Image.Resampling.BICUBIC), (350, 150))
    ink = 1 - np.asarray(paper, np.float32) / 255
    level = 1 - ink * random.uniform(0.25, 0.6, ink.shape)
    y, x = np.mgrid[0:1:1200j, 0:1:1600j]
    if on_table:
        level = np.where((x < 0.1) | (x > 0.93) | (y < 0.06) | (y > 0.95), 0.35, level)
    shadow = 0.2 / (1 + np.exp(-40 * (x + 0.5 * y - random.uniform(0.6, 1.1))))
    lit = (level * (0.92 - 0.25 * y - shadow))[..., None] * (255, 245, 220)
    photo = Image.fromarray(np.clip(lit + random.normal(0, 4, lit.shape), 0, 255).astype(np.uint8))
    photo = photo.rotate(random.uniform(-2, 2), Image.Resampling.BILINEAR).crop(
        (30, 30, 1570, 1170)
    )
    return _file(photo.filter(ImageFilter.GaussianBlur(1)), "JPEG", quality=80)


FORMS = {
    "transparent PNG": transparent,
    "white on transparent": white_on_transparent,
    "light on dark": light_on_dark,
    "small in a corner": small_in_a_corner,
    "thick blue marker": thick_marker,
    "pencil photo": pencil_photo,
    "pencil photo with table": lambda clean: pencil_photo(clean, on_table=True),
}
