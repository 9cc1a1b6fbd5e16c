"""Edited copies of the public pictures and clips, and the truth about them."""

import re
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from tests.made_videos import write_video

PICTURE_EDITS = ("reencoded", "resized", "cropped", "letterboxed", "combined")
VIDEO_EDITS = (*PICTURE_EDITS, "trimmed")


def clips_by_source(data: Path, half: str) -> Iterator[list[Path]]:
    """Every other source video's clips. Settings were chosen on the half named `train`."""
    files = {path.stem: path for path in sorted((data / "clips").glob("*/*.mp4"))}
    listed = (data / "clips/sources.txt").read_text().split("https://")[1:]
    names = [re.findall(r"^(\w+):", each, re.MULTILINE) for each in listed]
    sources = [[files.pop(name) for name in each if name in files] for each in names]
    # What is left comes from two data sets of fixed cameras.
    sources += [[path for name, path in files.items() if (name < "nofi077") == n] for n in (0, 1)]
    yield from sources[half == "val" :: 2]


def read_clip(path: Path) -> tuple[list[Image.Image], int]:
    with av.open(path) as container:
        rate = round(float(container.streams.video[0].average_rate))
        return [frame.to_image() for frame in container.decode(video=0)], rate


def edited(frames: list[Image.Image], edit: str, random: np.random.Generator) -> list[Image.Image]:
    if edit in ("cropped", "combined"):
        size = np.array(frames[0].size)
        kept = _even(size * random.uniform(0.7, 0.9, 2))
        corner = random.integers(0, size - kept + 1)
        frames = [frame.crop([*corner.tolist(), *(corner + kept).tolist()]) for frame in frames]
    if edit in ("letterboxed", "combined"):
        padded = _even(frames[0].size * random.permutation([1, random.uniform(1.2, 1.8)]))
        frames = [ImageOps.pad(frame, padded) for frame in frames]
    if edit in ("resized", "combined"):
        resized = _even(np.array(frames[0].size) * random.uniform(0.5, 0.8))
        frames = [frame.resize(resized) for frame in frames]
    return frames


def write_picture_copy(original: Path, edit: str, to: Path, random: np.random.Generator) -> None:
    [copy] = edited([Image.open(original).convert("RGB")], edit, random)
    copy.save(to, quality=int(random.integers(20, 50)) if edit == "reencoded" else 75)


def write_video_copy(original: Path, edit: str, to: Path, random: np.random.Generator) -> float:
    """Returns the time in the original at which the copy starts."""
    frames, rate = read_clip(original)
    first = 0
    if edit in ("trimmed", "combined"):
        count = round(len(frames) * random.uniform(0.55, 0.8))
        first = int(random.integers(0, len(frames) - count + 1))
        frames = frames[first : first + count]
    quality = int(random.integers(30, 37)) if edit == "reencoded" else 26
    write_video(to, edited(frames, edit, random), rate, options={"crf": str(quality)})
    return first / rate


def in_three_panels(frame: Image.Image) -> Image.Image:
    """The same picture three times side by side, between black bars."""
    canvas = Image.new("RGB", (480, 270))
    for left in (0, 160, 320):
        canvas.paste(frame.resize((160, 120)), (left, 75))
    return canvas


def _even(size: np.ndarray) -> tuple[int, ...]:
    return tuple(2 * round(side / 2) for side in size)
