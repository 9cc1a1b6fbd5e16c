import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from crosslens import InputError
from crosslens.corpus.pictures import decode_picture, make_thumbnail
from support import encoded, evaluation_data, picture

TURN = Image.Transpose
STORED_AS = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def difference(data, expected):
    pixels = decode_picture(data).pixels
    assert (pixels.mode, pixels.size) == ("RGB", expected.size)
    return np.abs(np.asarray(pixels, int) - np.asarray(expected.convert("RGB"), int)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_a_sideways_photo_comes_out_upright(orientation, format):
    upright, exif = picture(1, (128, 96)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(upright.transpose(STORED_AS[orientation]), format, exif=exif.tobytes())
    assert difference(data, upright) < 8
    facts = decode_picture(data).facts
    assert (facts["width"], facts["height"]) == (128, 96)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_strokes_on_transparency_equal_strokes_on_white(mode):
    clear, white = Image.new("RGBA", (40, 40)), Image.new("RGB", (40, 40), "white")
    for canvas in (clear, white):
        ImageDraw.Draw(canvas).line([(5, 5), (30, 35)], "black", 3)
    assert difference(encoded(clear.convert(mode)), white) == 0


def test_other_colour_modes_equal_eight_bit_rgb():
    colour, grey = picture(2, (128, 96)), picture(2).convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert difference(encoded(colour.convert("CMYK"), "JPEG", quality=95), colour) < 3
    assert difference(encoded(deep), grey) == difference(encoded(deep, "TIFF"), grey) == 0
    assert difference(encoded(colour, "GIF"), colour) == 0


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_that_opens_on_black_gives_a_later_frame(format):
    black = Image.new("RGB", picture(3).size)
    data = encoded(black, format, save_all=True, append_images=[picture(3)], lossless=True)
    assert difference(data, picture(3)) < 1


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"plain words", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        (encoded(picture(4, (400, 300)), "JPEG")[:2000], "damaged"),
        (encoded(picture(4, (400, 300)))[:300], "damaged"),
        (encoded(Image.new("1", (20_000, 20_000))), "megapixels"),
    ],
    ids=["empty", "text", "postscript", "cut jpeg", "cut png", "huge"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_what_cannot_be_read_says_why(data, reason):
    with pytest.raises(InputError, match=reason):
        decode_picture(data)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("format", "megabytes"), [("JPEG", 200), ("PNG", 1000)])
def test_a_panorama_is_decoded_within_a_memory_bound(tmp_path, format, megabytes):
    Image.new("RGB", (20_000, 10_000), "teal").save(tmp_path / "wide", format, compress_level=1)
    script = """import sys, pathlib
from crosslens.corpus.pictures import decode_picture
print(decode_picture(pathlib.Path(sys.argv[1]).read_bytes()).facts["width"])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])"""
    width, peak = subprocess.check_output([sys.executable, "-c", script, tmp_path / "wide"]).split()
    assert int(width) == 20_000
    assert int(peak) / 1024 < megabytes


def test_a_heics_own_thumbnail_is_not_trusted():
    data = encoded(picture(1, (128, 96)), "HEIF", thumbnails=[120])
    assert decode_picture(data, side=80).pixels.size == (128, 96)


def test_the_position_stays_out_of_facts_and_thumbnails():
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2021:03:04 05:06:07"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (10, 30, 0), 3: "E", 4: (20, 15, 0)})
    decoded = decode_picture(encoded(picture(5, (900, 600)), "JPEG", exif=exif, comment="private"))
    assert set(decoded.facts) == {"width", "height", "size_bytes", "taken"}
    assert decoded.facts["taken"] == "2021-03-04T05:06:07"
    assert decoded.position == {"latitude": -10.5, "longitude": 20.25}
    thumbnail = make_thumbnail(decoded.pixels)
    assert b"Exif" not in thumbnail and b"private" not in thumbnail
    assert Image.open(io.BytesIO(thumbnail)).size == (320, 213)


def test_files_from_real_cameras():
    decoded = {
        path.stem: decode_picture(path.read_bytes()) for path in evaluation_data("camera").iterdir()
    }
    small = {name: np.asarray(each.pixels.resize((32, 32)), int) for name, each in decoded.items()}
    for name in ("Landscape_3", "Landscape_6", "Portrait_5", "Portrait_8"):
        assert np.abs(small[name] - small[name[:-1] + "1"]).mean() < 3
    assert "taken" in decoded["IMG_5195"].facts
