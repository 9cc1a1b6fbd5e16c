"""Precision and recall of `crosslens duplicates`, at default settings, on edited copies.

python -m benchmarks.duplicates DATA WORK [--half val] [--pictures N] [--only PART]

WORK keeps the copies and their collections, so a second run encodes nothing.
"""

import argparse
import shutil
import time
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks import copies
from benchmarks.harness import print_header, print_row
from crosslens import Collection
from crosslens.index.duplicates import Duplicates
from tests.made_videos import write_video


def make_pictures(data: Path, half: str, count: int, folder: Path) -> None:
    """Each photo with one copy. The edits take turns."""
    random = np.random.default_rng(0)
    for number, path in enumerate(sorted((data / "flickr8k" / half).glob("*.jpg"))[:count]):
        edit = copies.PICTURE_EDITS[number % len(copies.PICTURE_EDITS)]
        shutil.copy(path, folder / f"{path.stem}.original.jpg")
        copies.write_picture_copy(path, edit, folder / f"{path.stem}.{edit}.jpg", random)


def make_videos(data: Path, half: str, folder: Path) -> None:
    """Each clip with three copies. A copy's name says at which ms of the original it starts."""
    random = np.random.default_rng(0)
    clips = [path for source in copies.clips_by_source(data, half) for path in source]
    for number, path in enumerate(clips):
        shutil.copy(path, folder / f"{path.stem}.original.mp4")
        for edit in copies.VIDEO_EDITS[number % 2 :: 2]:
            copy = folder / f"{path.stem}.{edit}.mp4"
            start = copies.write_video_copy(path, edit, copy, random)
            copy.rename(folder / f"{path.stem}.{round(1000 * start)}.{edit}.mp4")


def make_panels(data: Path, folder: Path) -> None:
    """A clip from each of 30 source videos, after half a second of black."""
    sources = [*copies.clips_by_source(data, "val"), *copies.clips_by_source(data, "train")]
    for path, *_ in sources[:30]:
        frames, rate = copies.read_clip(path)
        frames = [frames[0].point(lambda _: 0)] * (rate // 2) + frames
        write_video(folder / f"{path.stem}.original.mp4", map(copies.in_three_panels, frames), rate)


def duplicates_in(folder: Path) -> Duplicates:
    with Collection(folder.with_suffix(".collection"), create=True) as collection:
        collection.index(folder)
        started = time.process_time()
        found = collection.duplicates()
        each = 1000 * (time.process_time() - started) / collection.info().items
    print(f"\n{folder.name}: {collection.info().items} items, {each:.0f} ms of CPU each")
    return found


def report(folder: Path, found: Duplicates) -> None:
    """Any two files in one group are a pair. It is right if they come from one original."""
    names = sorted(path.name for path in folder.iterdir())
    true = {pair for pair in combinations(names, 2) if _original(pair[0]) == _original(pair[1])}
    pairs = {pair for group in found.pictures + found.videos for pair in combinations(group.ids, 2)}
    print(f"{len(pairs)} pairs found, {len(true)} true")
    if true:
        print(f"Recall {len(pairs & true) / len(true):.3f}")
        print(f"Precision {len(pairs & true) / max(len(pairs), 1):.3f}")
        print_header("Edit", "Copies", "Grouped with their original")
    for edit in copies.VIDEO_EDITS:
        wanted = [pair for pair in true if {_edit(name) for name in pair} == {edit, "original"}]
        if wanted:
            print_row(edit, len(wanted), sum(pair in pairs for pair in wanted))
    if wrong := sorted({tuple(map(_original, pair)) for pair in pairs - true}):
        print("\nOriginals that were joined:", *(" and ".join(pair) for pair in wrong), sep="\n  ")
    if errors := _time_errors(folder, found):
        print(f"\nStart and end within 0.25 s: {np.mean(np.less_equal(errors, 0.25)):.3f}")


def _time_errors(folder: Path, found: Duplicates) -> list[float]:
    """For each overlap of a copy with its original."""
    errors = []
    with Collection(folder.with_suffix(".collection")) as collection:
        for overlap in (each for group in found.videos for each in group.overlaps):
            copy, original = sorted(
                [overlap.first, overlap.second], key=lambda each: _edit(each.id) == "original"
            )
            if original.id == f"{_original(copy.id)}.original.mp4":
                start = int(copy.id.split(".")[1]) / 1000
                end = start + collection.get(copy.id).metadata["duration"]
                errors.append(max(abs(original.start - start), abs(original.end - end)))
    return errors


def _original(name: str) -> str:
    return name.split(".")[0]


def _edit(name: str) -> str:
    return name.split(".")[-2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", choices=["train", "val"], default="val")
    parser.add_argument("--pictures", type=int, default=1000)
    parser.add_argument("--only", choices=["pictures", "videos", "panels"])
    options = parser.parse_args()
    makers = {
        "pictures": lambda to: make_pictures(options.data, options.half, options.pictures, to),
        "videos": lambda to: make_videos(options.data, options.half, to),
        "panels": lambda to: make_panels(options.data, to),
    }
    for name in [options.only] if options.only else makers:
        folder = options.work / f"{name}-{options.half}"
        if not folder.exists():
            folder.mkdir(parents=True)
            makers[name](folder)
        report(folder, duplicates_in(folder))


if __name__ == "__main__":
    main()
