"""Indexing with `--ray local` against a plain run, on the same cores.

python -m benchmarks.ray_indexing PICTURES_FOLDER [--pictures 800] [--model M]

Each way indexes a few pictures, and then those and many more, into new collections. The rate is
the difference in pictures over the difference in time, which leaves start-up out.
"""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import CROSSLENS, print_header, print_row
from crosslens import Collection
from crosslens.models.settings import DEFAULT_MODEL

FEW_A_CORE = 16
WAYS = {"Plain": [], "`--ray local`": ["--ray", "local"]}


def main(folder: Path, count: int, model: str, work: Path) -> None:
    few = FEW_A_CORE * len(os.sched_getaffinity(0))
    pictures = sorted(folder.rglob("*.jpg"))[: few + count]
    if len(pictures) < few + count:
        raise SystemExit(f"{folder} has fewer than {few + count} JPEG files.")
    for name, chosen in (("few", pictures[:few]), ("many", pictures)):
        (work / name).mkdir()
        for number, path in enumerate(chosen):
            shutil.copy(path, work / name / f"{number}.jpg")

    def seconds(name: str, options: list[str]) -> float:
        command = [*CROSSLENS, "index", work / name, work / "collection", "--model", model]
        started = time.perf_counter()
        subprocess.run([*command, *options], check=True, capture_output=True)
        taken = time.perf_counter() - started
        with Collection(work / "collection") as collection:
            assert len(list(collection.items())) == len(os.listdir(work / name))  # noqa: PTH208
        shutil.rmtree(work / "collection")
        return taken

    print_header("", "Start-up, s", "Pictures/s", "Share of the plain rate")
    rates = []
    for way, options in WAYS.items():
        seconds("few", options)  # Converts the model, and warms the page cache.
        short, long = seconds("few", options), seconds("many", options)
        rates.append(rate := count / (long - short))
        print_row(way, f"{short - few / rate:.1f}", f"{rate:.1f}", f"{rate / rates[0]:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", type=int, default=800)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        main(given.folder, given.pictures, given.model, Path(scratch))
