"""The one picture decoder: indexing, queries, thumbnails and training all see its pixels."""

import io
import math
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageStat, UnidentifiedImageError

from crosslens.corpus.errors import InputError, NotAPictureError

MAX_PIXELS = 300_000_000
MAX_SIDE = 1_000_000
WORKING_SIDE = 512
THUMBNAIL_SIDE = 320
PREVIEW_SIDE = 1280

# Naming the formats keeps Pillow's other readers, one of which runs Ghostscript, out of reach.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_LARGE_PIXELS = 30_000_000
_KEPT_PIXELS = 16_000_000
_STRIP_PIXELS = 4_000_000
_one_large_picture = threading.Lock()

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


@dataclass(frozen=True)
class Picture:
    """Upright 8-bit RGB pixels, shrunk towards the working size, and facts about the original."""

    pixels: Image.Image
    facts: dict[str, Any]
    position: dict[str, float]
    """Where it was taken. Kept apart from `facts`, so that it is stored only on request."""


def decode_picture(data: bytes, side: int = WORKING_SIDE, background: str = "white") -> Picture:
    """Decode a file's bytes, keeping at least about `side` pixels each way where it has them."""
    if not data:
        raise InputError("The file is empty.")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return _decode(image, side, background, len(data))
    except InputError:
        raise
    except UnidentifiedImageError:
        raise NotAPictureError(
            "The file is not a JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC picture."
        ) from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large() from None
    except MemoryError:
        raise InputError("There is too little memory to decode the picture.") from None
    except Exception as error:  # Each codec reports damage with exception types of its own.
        raise InputError(f"The picture is damaged: {str(error).strip().rstrip('.')}.") from error


def size_within(pixels: Image.Image, long_side: int) -> tuple[int, int]:
    """Never empty: Pillow's own `thumbnail` shrinks a thin strip to nothing."""
    scale = min(long_side / max(pixels.size), 1)
    return max(round(pixels.width * scale), 1), max(round(pixels.height * scale), 1)


def make_thumbnail(pixels: Image.Image, long_side: int = THUMBNAIL_SIDE) -> bytes:
    """A small JPEG made from pixels alone, so that it carries no EXIF."""
    small = pixels.resize(size_within(pixels, long_side), Image.Resampling.HAMMING)
    small.save(output := io.BytesIO(), "JPEG", quality=78)
    return output.getvalue()


def make_preview(data: bytes) -> bytes:
    return make_thumbnail(decode_picture(data, PREVIEW_SIDE).pixels, PREVIEW_SIDE)


def _too_large() -> InputError:
    return InputError(f"The picture has more than {MAX_PIXELS // 10**6} megapixels.")


def _decode(image: Image.Image, side: int, background: str, size_bytes: int) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large()
    long_side, short_side = max(image.size), min(image.size)
    if long_side > MAX_SIDE:
        raise InputError(f"The picture has a side of more than {MAX_SIDE:,} pixels.")
    if image.format in ("JPEG", "MPO"):  # A HEIC's draft is its thumbnail, which may predate edits.
        image.draft("RGB", (side, side))
    with _one_large_picture if image.width * image.height > _LARGE_PIXELS else nullcontext():
        frame = _representative_frame(image)
        frame.load()
        pixels = _shrink_to_rgb(frame, side, background)
        pixels.info = {}
        exif = _read_exif(image)
        taken, position = _taken(exif), _position(exif)
        pixels.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
        image.close()  # Free the full-size pixels before the next large picture is let in.
    ImageOps.exif_transpose(pixels, in_place=True)
    pixels.info.clear()
    wide = pixels.width >= pixels.height
    width, height = (long_side, short_side) if wide else (short_side, long_side)
    return Picture(
        pixels, {"width": width, "height": height, "size_bytes": size_bytes, **taken}, position
    )


def _representative_frame(image: Image.Image) -> Image.Image:
    """The frame with most contrast among a few, since animations often open on a blank."""
    if image.format not in _ANIMATED_FORMATS or not getattr(image, "is_animated", False):
        return image
    affordable = max(MAX_PIXELS // 3 // (image.width * image.height), 1)
    count = min(getattr(image, "n_frames", 1), affordable)

    def frame_at(number: int) -> Image.Image:
        image.seek(number)
        return _to_rgb(image.copy())

    numbers = sorted({round(share * (count - 1)) for share in (0, 0.25, 0.5, 0.75, 1)})
    return max(map(frame_at, numbers), key=lambda frame: sum(ImageStat.Stat(frame).stddev))


def _shrink_to_rgb(image: Image.Image, side: int, background: str) -> Image.Image:
    """Convert and shrink in strips, so that a panorama is never held twice at full size."""
    # The second term is for very long strips, whose short side is small already.
    factor = max(min(image.size) // side, math.isqrt(image.width * image.height // _KEPT_PIXELS), 1)
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor)
    rows = max(_STRIP_PIXELS // image.width // factor, 1) * factor
    result = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    value_range = _value_range(image)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if value_range:
            low, high = value_range
            levels = (np.asarray(strip, np.float32) - low) * (255 / (high - low))
            strip = Image.fromarray(np.nan_to_num(levels).round().astype(np.uint8))
        result.paste(_to_rgb(strip, background).reduce(factor), (0, top // factor))
    return result


def _value_range(image: Image.Image) -> tuple[float, float] | None:
    """Black and white in a picture of more than 8 bits, which Pillow would otherwise clip."""
    if image.mode.startswith("I;16"):
        return 0, 65535
    if image.mode in ("I", "F"):
        values = np.asarray(image)
        return min(float(np.nanmin(values)), 0), max(float(np.nanmax(values)), 1)
    return None


def _to_rgb(image: Image.Image, background: str = "white") -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(
        Image.new("RGBA", image.size, background), image.convert("RGBA")
    ).convert("RGB")


def _read_exif(image: Image.Image) -> Image.Exif:
    with suppress(Exception):  # Damaged EXIF is no reason to lose a good picture.
        return image.getexif()
    return Image.Exif()


def _taken(exif: Image.Exif) -> dict[str, str]:
    with suppress(Exception):
        written = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        written = written or exif[ExifTags.Base.DateTime]
        return {"taken": datetime.strptime(written[:19], "%Y:%m:%d %H:%M:%S").isoformat()}
    return {}


def _position(exif: Image.Exif) -> dict[str, float]:
    def degrees(hemisphere: str, angle: tuple[float, float, float]) -> float:
        value = float(angle[0]) + float(angle[1]) / 60 + float(angle[2]) / 3600
        return round(value * 1e6) / (-1e6 if hemisphere in ("S", "W") else 1e6)

    with suppress(Exception):
        gps, tag = exif.get_ifd(ExifTags.IFD.GPSInfo), ExifTags.GPS
        return {
            "latitude": degrees(gps[tag.GPSLatitudeRef], gps[tag.GPSLatitude]),
            "longitude": degrees(gps[tag.GPSLongitudeRef], gps[tag.GPSLongitude]),
        }
    return {}
