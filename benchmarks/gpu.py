"""Indexing and queries on a GPU, beside open_clip with a DataLoader, as clip-retrieval runs it.

python -m benchmarks.gpu PICTURES WORK_FOLDER

The model has the default one's architecture and random weights, so nothing is downloaded.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.data import DataLoader, Dataset

from benchmarks.harness import large_photo, median_ms, print_header, print_row
from crosslens import Collection
from crosslens.models.devices import usable_cores

SMALL, LARGE, BATCH = 30_000, 1_500, 128


def write_random_model(folder: Path) -> Path:
    config = open_clip.get_model_config("ViT-B-16-SigLIP2")
    del config["text_cfg"]["hf_tokenizer_name"], config["text_cfg"]["tokenizer_kwargs"]
    preprocess = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
    folder.mkdir(parents=True)
    document = {"model_cfg": config, "preprocess_cfg": preprocess}
    (folder / "open_clip_config.json").write_text(json.dumps(document))
    model = open_clip.create_model(f"local-dir:{folder}", load_weights=False)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder


def write_distinct(folder: Path, pictures: list[bytes], count: int) -> list[Path]:
    """Bytes after a JPEG's end make it new content, which must be decoded and encoded."""
    folder.mkdir()
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        file.write_bytes(pictures[number % len(pictures)] + str(number).encode())
    return files


class Files(Dataset):
    def __init__(self, files: list[Path], preprocess: Any) -> None:
        self.files, self.preprocess = files, preprocess

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> torch.Tensor:
        return self.preprocess(Image.open(self.files[number]))


@torch.inference_mode()
def peer_rate(model: Any, files: Files, batch_size: int) -> float:
    index, started = faiss.IndexFlatIP(768), time.perf_counter()
    for pixels in DataLoader(files, batch_size, num_workers=usable_cores(), pin_memory=True):
        vectors = model.encode_image(pixels.cuda(non_blocking=True).half(), normalize=True)
        index.add(vectors.float().cpu().numpy())
    return index.ntotal / (time.perf_counter() - started)


def per_second(count: int, call: Any, *arguments: Any) -> str:
    started = time.perf_counter()
    call(*arguments)
    return f"{count / (time.perf_counter() - started):,.0f}"


def main(pictures: Path, work: Path) -> None:
    folder = write_random_model(work / "model")
    peer, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    peer, tokenizer = peer.eval().half().cuda(), open_clip.get_tokenizer(f"local-dir:{folder}")
    small = [each.read_bytes() for each in sorted(pictures.rglob("*.jpg"))]
    sources = {
        "small": (write_distinct(work / "small", small, SMALL), BATCH),
        "12 MP": (write_distinct(work / "large", [large_photo("JPEG")], LARGE), 16),
    }
    print(torch.cuda.get_device_name(), "and", usable_cores(), "cores")
    with Collection(work / "collection", model=folder, device="cuda", create=True) as collection:
        collection.warm_up()
        backbone = collection.model.backbone
        inputs = [backbone.resize(backbone.decode(each).pixels) for each in small[:BATCH]] * 40
        backbone.image_tower.encode(inputs[:BATCH])
        peer_rate(peer, Files(sources["small"][0][:BATCH], preprocess), BATCH)
        print_header("Pictures/s", "crosslens", "open_clip, float16")
        print_row("The encoder alone", per_second(len(inputs), backbone.image_tower.encode, inputs))
        for name, (files, batch_size) in sources.items():
            ours = per_second(len(files), collection.index, files[0].parent)
            theirs = peer_rate(peer, Files(files, preprocess), batch_size)
            print_row(f"Indexing {len(files):,} {name} JPEGs", ours, f"{theirs:,.0f}")

        def ours(number: int) -> Any:
            return backbone.encode_text_query(f"{number} cats")[0]

        @torch.inference_mode()
        def theirs(number: int) -> Any:
            tokens = tokenizer([f"{number} cats"]).cuda()
            return peer.encode_text(tokens, normalize=True)[0].float().cpu().numpy()

        print_header("Encoding a text query", "Median, ms", "A second, 8 threads")
        for name, call in {"crosslens": ours, "open_clip, float16": theirs}.items():
            with ThreadPoolExecutor(8) as pool:
                rate = per_second(1000, lambda: list(pool.map(call, range(1000))))  # noqa: B023
            print_row(name, f"{median_ms(call, range(300))[0]:.2f}", rate)
        print("\nCosine between the two:", np.vecdot(ours(0), theirs(0)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
