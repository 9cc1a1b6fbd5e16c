"""Whether a picture finds its moment in a joined video, and how fast 720p video is indexed.

python -m benchmarks.videos (moments | speed) DATA WORK

WORK keeps the videos that are made.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks import copies
from benchmarks.harness import CROSSLENS, print_header, print_row, run_timed
from crosslens import Collection
from crosslens.models.settings import DEFAULT_MODEL, load_settings
from crosslens.models.weights import find_weights
from tests.made_videos import stills, write_video

RATE = 30
PEER_SECONDS = 30

Shot = tuple[list[Image.Image], Image.Image, tuple[float, float]]
"""Its frames, a picture to search for, and from when to when the shot shows that picture."""


def photos(data: Path, count: int) -> Iterator[Image.Image]:
    paths = sorted((data / "flickr8k/val").glob("*.jpg"))[:count]
    return (Image.open(path).convert("RGB") for path in paths)


def shots_of_clips(data: Path, random: np.random.Generator) -> Iterator[Shot]:
    """In their sources' order, so that many cuts are between two clips of one camera."""
    for path in (path for source in copies.clips_by_source(data, "val") for path in source):
        frames, rate = copies.read_clip(path)
        fitted = [frame.resize((256, 144)) for frame in frames]
        shown = [fitted[number * rate // RATE] for number in range(len(frames) * RATE // rate)]
        asked = int(random.integers(len(frames)))
        yield shown, frames[asked], (asked / rate, asked / rate)


def shots_of_stills(data: Path, random: np.random.Generator) -> Iterator[Shot]:
    for photo in photos(data, 60):
        seconds = int(random.integers(1, 7))
        yield stills([photo.resize((320, 240))], seconds, RATE), photo, (0, seconds)


def moments(data: Path, work: Path) -> None:
    print_header("Joined from", "Queries", "Frames embedded", "Within 2 s")
    for name, shots in (("clips", shots_of_clips), ("stills", shots_of_stills)):
        queries = []
        frames = _joined(shots(data, np.random.default_rng(0)), queries)
        folder = write_video(work / name / "joined.mp4", frames, RATE).parent
        with Collection(work / f"{name}.collection", create=True) as collection:
            collection.index(folder)
            right = []
            for query, start, end in queries:
                [found] = collection.search(image=query, target="video").results
                right.append(start - 2 <= found.time <= end + 2)
            with collection.views.read() as (_, view):
                embedded = view.shelves["video"].everything.count
        print_row(name, len(right), embedded, f"{np.mean(right):.1%}")


def _joined(shots: Iterator[Shot], queries: list) -> Iterator[Image.Image]:
    elapsed = 0.0
    for frames, query, (start, end) in shots:
        queries.append((query, elapsed + start, elapsed + end))
        elapsed += len(frames) / RATE
        yield from frames


def pans(data: Path, seconds: int) -> Iterator[Image.Image]:
    """Shots of two to six seconds that pan across a photo, with a sensor's noise."""
    random, left = np.random.default_rng(0), seconds * RATE
    noise = random.integers(0, 8, (820, 1380, 3), np.uint8)
    for photo in photos(data, seconds):
        scene = np.asarray(photo.resize((1660, 920))).clip(max=248)
        count = min(int(random.uniform(2, 6) * RATE), left)
        for number in range(count):
            top, side = random.integers(0, 100, 2)
            view = scene[number : number + 720, 2 * number : 2 * number + 1280]
            yield Image.fromarray(view + noise[top : top + 720, side : side + 1280])
        left -= count


def speed(data: Path, work: Path, seconds: int) -> None:
    path = work / f"720p-{seconds}" / "film.mp4"
    if not path.exists():
        write_video(path, pans(data, seconds), RATE, options={"b": "2500k"})
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        elapsed, peak = run_timed(*CROSSLENS, "index", path.parent, Path(scratch) / "collection")
    print_header(f"{seconds} s of 720p", "Times real time", "Peak MB")
    print_row("`crosslens index`, start-up included", f"{seconds / elapsed:.1f}", f"{peak:.0f}")
    print_row("open_clip in bf16, a frame a second, start-up aside", f"{peer_speed(path):.1f}", "")


def peer_speed(path: Path) -> float:
    """A script that decodes everything on all cores, and embeds in batches of four."""
    import open_clip
    import torch

    weights = find_weights(DEFAULT_MODEL, load_settings().cache).folder
    model, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{weights}")
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16), av.open(path) as container:
        model.eval().encode_image(torch.zeros(1, 3, 224, 224))
        container.streams.video[0].codec_context.thread_type = "AUTO"
        started, batch = time.perf_counter(), []
        for number, frame in enumerate(container.decode(video=0), 1):
            if number % RATE == 0:
                batch.append(preprocess(frame.to_image()))
            if len(batch) == 4:
                model.encode_image(torch.stack(batch))
                batch.clear()
                if time.perf_counter() > started + PEER_SECONDS:
                    break
        return number / RATE / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["moments", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=int, default=180, help="of the 720p video")
    options = parser.parse_args()
    if options.what == "moments":
        moments(options.data, options.work)
    else:
        speed(options.data, options.work, options.seconds)


if __name__ == "__main__":
    main()
