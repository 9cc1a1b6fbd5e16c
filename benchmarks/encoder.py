"""The default model's towers on one core, beside the fastest that this core multiplies bytes.

python -m benchmarks.encoder
"""

import os
import tempfile

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from benchmarks.harness import CROSSLENS, median_ms, print_header, print_row, run_timed
from crosslens.corpus.samples import CAPTIONS, sample_paths
from crosslens.models.backbone import load_backbone
from crosslens.models.settings import DEFAULT_MODEL, load_settings
from crosslens.models.shortcuts import IDLE_POSITIONS, MERGING_BLOCK, PATCHES_KEPT
from crosslens.models.weights import find_weights

WIDTH, BLOCKS, PATCHES, POSITIONS = 768, 12, 196, 64
SQUARE = WIDTH**2
BUSY = POSITIONS - len(IDLE_POSITIONS)
# In squares a token: a block has 3 before its attention, 1 after it, and 8 in its MLP. The picture
# tower's pooling has 2.
INTEGER_PRODUCTS = {
    "image": SQUARE * PATCHES * (12 * MERGING_BLOCK + 4)
    + SQUARE * PATCHES_KEPT * (8 + 12 * (BLOCKS - MERGING_BLOCK - 1) + 2),
    "text": SQUARE * (3 * POSITIONS + BUSY * 12 * (BLOCKS - 1)),
}


def bare_kernel_rate(tokens: int, width: int, layers: int = 16) -> float:
    """Multiply-adds a second, from bytes to bytes with nothing between the layers."""
    random = np.random.default_rng(0)
    planes = source = ops.parameter([1, width, 1, tokens], np.float32)
    for _ in range(layers):
        planes = ops.fake_quantize(planes, *np.float32([0, 255, 0, 255]), 256)
        kernel = ops.constant(random.integers(-64, 64, (width, width, 1, 1), np.int8))
        kernel = ops.multiply(ops.convert(kernel, np.float32), np.float32(1e-3))
        planes = ops.convolution(planes, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = ov.compile_model(ov.Model([planes], [source]), "CPU", options)
    inputs = random.uniform(0, 255, (1, width, 1, tokens)).astype(np.float32)
    return 1000 * layers * tokens * width**2 / median_ms(model, [inputs] * 30)[0]


def main() -> None:
    settings = load_settings(threads=1, device="cpu")
    backbone = load_backbone(find_weights(DEFAULT_MODEL, settings.cache).id, settings)
    pictures = [backbone.decode(each.read_bytes()).pixels for each in sample_paths()]
    towers = {
        "image": (backbone.image_tower, list(map(backbone.resize, pictures))),
        "text": (backbone.text_tower, [backbone.load_tokenizer()(t)[0] for t in CAPTIONS.values()]),
    }
    peak = max(bare_kernel_rate(rows, width) for rows in (192, 768) for width in (384, 768, 1536))
    print_header("One core", "ms an input", "G multiply-adds/s", "Of the peak", "Cosine to torch")
    print_row("The bare int8 kernel, at its best shape", "", f"{peak / 1e9:.0f}", "", "")
    for name, (tower, inputs) in towers.items():
        each_ms = median_ms(tower.encode, [inputs] * 5)[0] / len(inputs)
        rate, cosine = 1000 * INTEGER_PRODUCTS[name] / each_ms, backbone.precision[name]["cosine"]
        cells = f"{each_ms:.0f}", f"{rate / 1e9:.0f}", f"{rate / peak:.0%}", f"{cosine:.4f}"
        print_row(f"The {name} tower", *cells)
    with tempfile.TemporaryDirectory() as os.environ["CROSSLENS_CACHE"]:
        print(f"\nA first start, after the download: {run_timed(*CROSSLENS, 'download')[0]:.0f} s")


if __name__ == "__main__":
    main()
