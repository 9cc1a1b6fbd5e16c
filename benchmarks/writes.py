"""Indexing, writes and upkeep, each beside its floor: the unavoidable work, timed in the same run.

python -m benchmarks.writes WORK [--only media|files|embeddings] [--scale SHARE]
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet
from PIL import Image

from benchmarks import write_floors as floors
from benchmarks.harness import CROSSLENS, large_photo, median_ms, print_header, print_row, run_timed
from crosslens import Collection
from crosslens.corpus.samples import CAPTIONS
from crosslens.index.contents import Content, content_hash
from crosslens.index.writer import writing
from crosslens.models.arrays import unit
from crosslens.models.settings import DEFAULT_MODEL
from tests.made_videos import footage, scene, write_video

_BARE_START = [sys.executable, "-c", "import numpy, PIL.Image, sqlite3"]
_BARE_ENCODER = """import sys, PIL.Image
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import DEFAULT_MODEL, load_settings
backbone = load_model(find_model(DEFAULT_MODEL, load_settings()), load_settings()).backbone
backbone.encode_pictures([PIL.Image.new("RGB", (32, 32))] * int(sys.argv[1]))"""


def seconds(*calls: Callable[[], object]) -> float:
    started = time.perf_counter()
    for call in calls:
        call()
    return time.perf_counter() - started


def show(operation: str, taken: float, floor: float, floor_is: str) -> None:
    def written(value: float) -> str:
        return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"

    print_row(operation, written(taken), f"{written(floor)}: {floor_is}", f"{taken / floor:.2f}")


def saved(picture: Image.Image, format: str, **options: object) -> bytes:
    picture.save(output := io.BytesIO(), format, **options)
    return output.getvalue()


def variations(data: bytes, count: int) -> list[bytes]:
    """Files that differ only in a last box, which JPEG and HEIC readers both pass over."""
    return [data + b"\0\0\0\x0cfree" + number.to_bytes(4) for number in range(count)]


def write_folder(folder: Path, files: list[bytes], extension: str) -> Path:
    folder.mkdir(parents=True)
    for number, data in enumerate(files):
        (folder / f"{number}.{extension}").write_bytes(data)
    return folder


def made_up_vectors(count: int, dimension: int) -> np.ndarray:
    random = np.random.default_rng(0)
    basis = random.standard_normal((16, dimension), np.float32)
    return unit(random.standard_normal((count, 16), np.float32) @ basis)


def media(work: Path, scale: float) -> None:
    """Where the encoder runs. The model is loaded, except on the command line."""
    collection = Collection(work / "collection", create=True)
    backbone, count = collection.model.backbone, max(round(32 * scale), 4)
    pixels, tokens = backbone.resize(scene(0)), backbone.load_tokenizer()("a cat")[0]

    def encode_pictures(count: int) -> None:
        backbone.image_tower.encode([pixels] * count)

    def encode_texts(count: int) -> None:
        backbone.text_tower.encode([tokens] * count)

    encode_pictures(4), encode_texts(4)
    jpeg, icons = large_photo("JPEG"), [saved(scene(n, (32, 32)), "PNG") for n in range(count)]
    as_phones_do = {"quality": 50, "tile_size": 512, "enc_params": {"preset": "ultrafast"}}
    heic = saved(Image.open(io.BytesIO(jpeg)), "HEIF", **as_phones_do)
    for name, extension, files in (
        ("icons", "png", icons),
        ("640 x 480 JPEGs", "jpg", [saved(scene(n, (640, 480)), "JPEG") for n in range(count)]),
        ("12-megapixel JPEGs", "jpg", variations(jpeg, count // 2)),
        ("12-megapixel HEICs", "heic", variations(heic, count // 4)),
    ):
        folder = write_folder(work / name, files, extension)
        threads = backbone.image_tower.streams
        decode = partial(floors.decode_pictures, folder, backbone.resize.width, threads)
        floor = seconds(decode, partial(encode_pictures, len(files)))
        taken = seconds(partial(collection.index, folder))
        show(f"Index {len(files)} {name}", taken, floor, "decode, encode")
    taken = run_timed(*CROSSLENS, "index", work / "icons", work / "from the command line")[0]
    floor = run_timed(sys.executable, "-P", "-c", _BARE_ENCODER, count)[0]
    show(f"`index` {count} icons", taken, floor, "start, load the model, encode")

    essay = " ".join(CAPTIONS.values()) * 4
    (work / "texts.txt").write_text("\n".join(f"{n} {essay}" for n in range(2 * count)))
    taken = seconds(partial(collection.index, work / "texts.txt"))
    floor = seconds(partial(encode_texts, 2 * count))
    show(f"Index {2 * count} captions of {len(essay):,} characters", taken, floor, "encode")

    shots = (footage(scene(seed, (1280, 720)), seed, 4, 30) for seed in range(count // 4))
    film = write_video(work / "films/film.mp4", (each for shot in shots for each in shot), 30)
    taken = seconds(partial(collection.index, film.parent))
    moments = collection.info().last_run.pictures_encoded
    floor = seconds(partial(floors.decode_video, film), partial(encode_pictures, moments))
    show(f"Index {count // 4 * 4} s of 720p video", taken, floor, "decode, encode")

    commit = floors.committer(work / "floor.sqlite")
    uploads = [saved(scene([1, seed], (640, 480)), "JPEG") for seed in range(count + 9)]
    for name, tower, bare, content in (
        ("text", backbone.text_tower, tokens, lambda n: {"text": f"{n} dogs"}),
        ("picture", backbone.image_tower, pixels, lambda n: {"image": uploads[n]}),
    ):
        items = [{"id": f"{name} {n}", **content(n)} for n in range(count + 9)]

        def bare_put(item: dict, tower=tower, bare=bare) -> None:
            commit([(item["id"], tower.encode_query(bare).tobytes())])

        floor = median_ms(bare_put, items[:9])[0] / 1000
        taken = median_ms(lambda item: collection.put(**item), items[:9])[0] / 1000
        show(f"Put a {name}", taken, floor, "encode, commit")
        taken = seconds(partial(collection.write, put=items[9:]))
        floor = seconds(partial(tower.encode, [bare] * count), partial(commit, [(name, 0)]))
        show(f"Put {count} {name}s at once", taken, floor, "encode, commit")

    shown = [item for item in collection.items() if item.has_thumbnail]
    thumbnails = write_folder(work / "shown", [collection.thumbnail(i.id) for i in shown], "jpg")
    collection.duplicates()  # For its imports.
    taken = seconds(collection.duplicates)
    floor = seconds(partial(floors.decode_pictures, thumbnails, 320, 1))
    show(
        f"Duplicates among those {len(shown)} pictures and videos",
        taken,
        floor,
        "decode their thumbnails",
    )
    collection.close()


def files(work: Path, scale: float) -> None:
    """Small files, all different. Their contents are stored first, as encoding would take hours."""
    source, count = work / "files", round(200 * scale) * 500
    contents = variations(thumbnail := saved(scene(0, (32, 32)), "JPEG"), count)
    for start in range(0, count, 500):
        write_folder(source / f"{start * 5 // count}/{start}", contents[start : start + 500], "jpg")
    collection = Collection(work / "collection", create=True)
    vectors = made_up_vectors(count, collection.model.backbone.dimension)
    with writing(collection.catalogue, collection.model) as writer:
        for data, vector in zip(contents, vectors, strict=True):
            facts = {"width": 32, "height": 32, "size_bytes": len(data)}
            key = content_hash("image", data)
            writer.content_id_of(Content("image", key, None, facts, thumbnail, vector))
    commit, run = floors.committer(work / "floor.sqlite"), partial(collection.index, source)
    scan = partial(floors.scan, source)

    taken, about = seconds(run), collection.info()
    report = about.last_run
    assert (report.added, report.pictures_encoded) == (count, 0)
    floor = seconds(lambda: commit(floors.hash_files(source)))
    show(f"Index {count:,} new files of known content", report.seconds, floor, "hash, a row each")
    floor = seconds(partial(floors.build_index, about.indexes["image"].factory, vectors))
    show("Build and tune their FAISS index", taken - report.seconds, floor, "train, add")
    show(f"Index {count:,} unchanged files", seconds(run), seconds(scan), "scandir, stat")
    taken = run_timed(*CROSSLENS, "index", source, work / "collection")[0]
    show("`index` them", taken, run_timed(*_BARE_START)[0] + seconds(scan), "start, scandir, stat")

    renamed = (source / "0").rename(source / "renamed")
    floor = seconds(scan, lambda: commit(floors.hash_files(renamed)))
    show(f"Follow a renamed folder of {count // 5:,}", seconds(run), floor, "hash, a row each")
    with (table := source / "metadata.csv").open("w") as file:
        print("file_name,price,day,kind", file=file)
        for n, path in enumerate(source.rglob("*.jpg")):
            print(f"{path.relative_to(source)},{n / 8},2024-03-{n % 28 + 1:02},k{n % 9}", file=file)
    floor = seconds(scan, lambda: commit(floors.table_rows(table)))
    show(f"Take in a table of {count:,} rows", seconds(run), floor, "parse, a row each")

    ids = [item.id for item in collection.page(limit=1000).items]
    single, many = ids[:25], ids[25:]
    floor = median_ms(lambda id: commit([(id, 1)]), single)[0] / 1000
    for name, call in (
        ("Patch", lambda id: collection.patch(id, {"n": 1})),
        ("Delete", collection.delete),
    ):
        show(f"{name} an item", median_ms(call, single)[0] / 1000, floor, "commit")
    floor = seconds(partial(commit, [(id, 2) for id in many]))
    patch = partial(collection.write, patch=[{"id": id, "metadata": {"n": 2}} for id in many])
    for name, call in (("Patch", patch), ("Delete", partial(collection.delete, *many))):
        show(f"{name} {len(many)} at once", seconds(call), floor, "a row each")
    collection.close()


def embeddings(work: Path, scale: float) -> None:
    """With exact search, so that training an index hides nothing."""
    source, folder, count = work / "embeddings", work / "collection", round(100_000 * scale)
    collection = Collection(folder, model=DEFAULT_MODEL, create=True)
    for name in ("img_emb", "metadata"):
        (source / name).mkdir(parents=True)
    vectors = made_up_vectors(count, collection.model.backbone.dimension)
    np.save(source / "img_emb/img_emb_0.npy", vectors.astype(np.float16))
    names = pyarrow.table({"image_path": [f"{n // 500}/{n}.jpg" for n in range(count)]})
    pyarrow.parquet.write_table(names, source / "metadata/metadata_0.parquet")
    commit = floors.committer(work / "floor.sqlite")

    taken = seconds(partial(collection.index, source, recall=1))
    floor = seconds(lambda: commit(floors.embedding_rows(source, work / "vectors")))
    show(f"Import {count:,} embeddings", taken, floor, "copy, a row each")
    collection.delete(*names["image_path"].to_pylist()[:100])
    floor = seconds(partial(floors.copy_files, folder, work / "copy"))
    for name, call in (
        ("Back them up", partial(collection.backup, work / "backup")),
        ("Compact them", collection.compact),
        ("Split them in two", partial(collection.split, work / "shards", 2)),
    ):
        show(name, seconds(call), floor, "copy the files")
    floor += run_timed(*_BARE_START)[0]
    for command in (["backup", folder, work / "another"], ["compact", folder]):
        show(f"`{command[0]}`", run_timed(*CROSSLENS, *command)[0], floor, "start, copy the files")
    floor = seconds(partial(commit, [(name, None) for name in names["image_path"].to_pylist()]))
    taken = seconds(partial(collection.remove_source, "embeddings"))
    show("Remove their source", taken, floor, "a row each")
    collection.close()


def main() -> None:
    parts = {part.__name__: part for part in (media, files, embeddings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--scale", type=float, default=1, help="of every count")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    print_header("Operation", "Time", "Floor", "Ratio")
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory(dir=options.work) as scratch:
            parts[name](Path(scratch), options.scale)


if __name__ == "__main__":
    main()
