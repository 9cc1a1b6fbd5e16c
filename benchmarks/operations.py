"""Everyday operations through each interface, on inputs that nothing was tuned to.

python -m benchmarks.operations WORK_FOLDER
"""

import io
import sys
from pathlib import Path

from PIL import Image

from benchmarks.harness import CROSSLENS, large_photo, median_ms, print_header, print_row, run_timed
from crosslens import Collection
from crosslens.corpus.samples import sample_paths

FILES = 100_000
STROKES = [[[0, 40, 80, 0], [60, 0, 60, 60]], [[10, 10, 70, 70], [60, 120, 120, 60]]]


def write_many_files(folder: Path) -> None:
    """Sixteen small pictures under many names, so that the first run need not encode for hours."""
    pictures = []
    for path in sample_paths():
        Image.open(path).convert("RGB").resize((32, 32)).save(output := io.BytesIO(), "JPEG")
        pictures.append(output.getvalue())
    for number in range(FILES):
        file = folder / f"{number // 500}/{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pictures[number % len(pictures)])


def main(work: Path) -> None:
    write_many_files(work / "many")
    run_timed(*CROSSLENS, "samples", work / "pictures")
    run_timed(*CROSSLENS, "index", work / "pictures", work / "small")
    print_header("Command", "Seconds")
    for name, arguments in {
        "`--help`": ["--help"],
        "`info`": ["info", work / "small"],
        "`search --text`": ["search", work / "small", "--text", "a cat"],
        f"`index`, {FILES:,} copies of 16 pictures": ["index", work / "many", work / "large"],
        f"`index`, {FILES:,} unchanged files": ["index", work / "many", work / "large"],
    }.items():
        print_row(name, f"{run_timed(*CROSSLENS, *arguments)[0]:.2f}")

    with Collection(work / "small") as collection:
        collection.warm_up()
        backbone, small = collection.model.backbone, sample_paths()[4].read_bytes()
        jpeg, heic, pixels = large_photo("JPEG"), large_photo("HEIF"), backbone.decode(small).pixels
        print_header("Python call", "Median, ms")
        for name, call in {
            "The text encoder alone": lambda n: backbone.encode_text_query(f"{n} cats"),
            "Search by text": lambda n: collection.search(text=f"{n} cats"),
            "The picture encoder alone": lambda n: backbone.encode_picture_query(pixels),
            "Search by a small picture": lambda n: collection.search(image=small),
            "Search by strokes": lambda n: collection.search(sketch=STROKES),
            "Search by a 12-megapixel JPEG": lambda n: collection.search(image=jpeg),
            "Search by a 12-megapixel HEIC": lambda n: collection.search(image=heic),
            "More like this": lambda n: collection.search(like="coffee.png"),
            "Put a text": lambda n: collection.put(str(n), text=f"{n} dogs"),
            "Patch": lambda n: collection.patch(str(n), {"n": n}),
            "Delete": lambda n: collection.delete(str(n)),
        }.items():
            print_row(name, f"{median_ms(call, range(9))[0]:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
