"""`train` and `evaluate` as commands, with their vectors cached, each beside its floor.

python -m benchmarks.training DATA_FOLDER WORK [srcl|lora|lcale|head|encoder|evaluate]...

A floor is a process too: see `training_floors`. For `evaluate`, it imports NumPy, multiplies each
task's queries by its gallery, and sorts. What is not cached yet is encoded first, untimed.
"""

import csv
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.harness import CROSSLENS, print_header, print_row, run_timed
from benchmarks.measuring import default_model, encoded
from crosslens.evaluation import evaluate
from crosslens.index.datasets import read_data
from crosslens.models.backbone import find_again
from crosslens.models.settings import load_settings
from crosslens.models.training.lcale_validation import make_folds
from crosslens.models.training.pairs import paired, split_pairs

LORA_PICTURES, LORA_BATCH = 24, 8
HEAD_PICTURES = 128
SORTING = """import json, sys, numpy
for queries, gallery in json.loads(sys.argv[1]):
    vectors = numpy.random.default_rng(0).random((queries + gallery, 768), "f4")
    (vectors[:queries] @ vectors[queries:].T).sort()"""


def report(title: str, seconds: float, *floor_arguments: Any) -> None:
    floor, _ = run_timed(sys.executable, *floor_arguments)
    print_row(title, f"{seconds:.1f}", f"{floor:.1f}", f"{seconds / floor:.2f}")


def trained(work: Path, method: str, data: Path, *options: Any) -> tuple[float, Counter[str]]:
    """Seconds, and the epochs of each fold and of the final fit."""
    with tempfile.TemporaryDirectory(dir=work) as out:
        seconds, _ = run_timed(*CROSSLENS, "train", method, data, "--out", out, *options)
        rows = csv.DictReader(Path(out, "losses.csv").read_text().splitlines())
        return seconds, Counter(row["run"].split(",")[0] for row in rows)


def compare(
    title: str, timed: tuple[float, Counter[str]], kind: str, sizes: list[int], **more: Any
) -> None:
    seconds, epochs = timed
    arguments = json.dumps({"runs": list(zip(sizes, epochs.values(), strict=True)), **more})
    report(title, seconds, "-m", "benchmarks.training_floors", kind, arguments)


def srcl(data: Path, work: Path) -> None:
    pairs = paired(encoded(folder := data / "ucm/train"))
    parts = [*(fold.training for fold in split_pairs(pairs, 3, 0)), pairs]
    sizes = [len(each["image"]) for each in parts]
    compare("`train srcl ucm/train`", trained(work, "srcl", folder), "adapters", sizes)


def first_pictures(data: Path, work: Path, count: int) -> Path:
    """Of Flickr8k, with a caption each."""
    (folder := work / f"first-{count}").mkdir(exist_ok=True)
    for n, photo in enumerate(read_data(data / "flickr8k/train").photos[:count]):
        shutil.copyfile(data / "flickr8k/train" / photo.id, folder / f"{n}.jpg")
        (folder / f"{n}.txt").write_text(photo.texts[0], "utf-8")
    return folder


def lora(data: Path, work: Path) -> None:
    encoded(folder := first_pictures(data, work, LORA_PICTURES))
    options = f"--tune lora --plain --loss infonce --queue 0 --epochs 1 --batch-size {LORA_BATCH}"
    timed = trained(work, "srcl", folder, *options.split())
    weights = str(find_again(default_model().backbone.id, load_settings()).folder)
    title = f"`train srcl --tune lora`, one pass over {LORA_PICTURES} pictures"
    compare(title, timed, "lora", [LORA_PICTURES], folder=weights, batch_size=LORA_BATCH)


def lcale(data: Path, work: Path) -> None:
    whole = encoded(folder := data / "sketchy/seen")
    trained(work, "lcale", folder, "--epochs", 1, "--latent-only")  # Caches the class names.
    sizes = [len(each["image"]) for each in (*(f.training for f in make_folds(whole, 3, 0)), whole)]
    timed = trained(work, "lcale", folder, "--epochs", 15)
    compare("`train lcale sketchy/seen --epochs 15`", timed, "lcale", sizes)


def head(data: Path, work: Path) -> None:
    folder = first_pictures(data, work, HEAD_PICTURES)
    trained(work, "moco", folder, "--epochs", 1)  # Caches the views.
    title = f"`train moco`, {HEAD_PICTURES} pictures"
    compare(title, trained(work, "moco", folder), "moco", [HEAD_PICTURES])


def encoder(data: Path, work: Path) -> None:
    sizes, name = [len(set(encoded(folder := data / "ucm/val")["image"].hashes))], "test_byobnet"
    timed = trained(work, "moco", folder, "--encoder", name, "--epochs", 20)
    title = f"`train moco ucm/val --encoder {name} --epochs 20`"
    compare(title, timed, "moco", sizes, encoder=name)


def evaluating(data: Path, work: Path) -> None:
    for name in ("ucm/val", "flickr8k/val"):
        shapes = [(task.queries, task.gallery_size) for task in evaluate(data / name).tasks]
        seconds, _ = run_timed(*CROSSLENS, "evaluate", data / name)
        title = f"`evaluate {name}`, {sum(queries for queries, _ in shapes):,} queries"
        report(title, seconds, "-c", SORTING, json.dumps(shapes))


def main() -> None:
    data, work = map(Path, sys.argv[1:3])
    work.mkdir(parents=True, exist_ok=True)
    parts = {each.__name__: each for each in (srcl, lora, lcale, head, encoder)}
    parts["evaluate"] = evaluating
    print_header("Operation", "Seconds", "Floor", "Ratio")
    for name in sys.argv[3:] or parts:
        parts[name](data, work)


if __name__ == "__main__":
    main()
