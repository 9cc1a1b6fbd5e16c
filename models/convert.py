"""Convert a backbone to OpenVINO, and check it against torch on this processor.

It runs as a process of its own, so that the caller never imports torch or keeps its memory.
"""

import json
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import torch
from torch import nn

from crosslens.corpus.errors import CrosslensError, ModelError
from crosslens.corpus.pictures import decode_picture
from crosslens.corpus.samples import CAPTIONS, sample_paths
from crosslens.corpus.sketches import scribbles
from crosslens.models import openvino_runtime, torch_runtime
from crosslens.models.arrays import Vectors
from crosslens.models.generic import generic_texts
from crosslens.models.identity import BackboneId
from crosslens.models.inputs import Inputs
from crosslens.models.quantise import quantise
from crosslens.models.shortcuts import take_shortcuts
from crosslens.models.tokenizer_export import export_tokenizer
from crosslens.models.towers import Input, agrees
from crosslens.models.weights import Weights

_AWKWARD_TEXTS = ("DOG!", "狗", "Ein  Hund\tläuft &amp; springt", "snake_case, 50%", "word " * 300)


def convert(weights: Weights, folder: Path, threads: int | None = None) -> None:
    """Write both compiled towers, the tokenizer, `inputs.json` and `check.json` into `folder`."""
    clip = torch_runtime.load_clip(weights, threads)
    tokenizer = torch_runtime.load_open_clip_tokenizer(weights)
    resize = torch_runtime.picture_input(clip)
    pictures = [decode_picture(path.read_bytes()).pixels for path in sample_paths()] + scribbles(2)
    generic = generic_texts()
    long = [" ".join(generic[step::step]) for step in range(10, 64, 6)]
    texts = [*_AWKWARD_TEXTS, *CAPTIONS.values(), *generic[::24], *long]
    towers = {
        "image": (torch_runtime.PictureModule(clip), [resize(picture) for picture in pictures]),
        "text": (torch_runtime.TextModule(clip), list(tokenizer(texts).numpy())),
    }
    held_out = {name: examples[1::3] for name, (_, examples) in towers.items()}
    calibration = {
        name: [example for number, example in enumerate(examples) if number % 3 != 1]
        for name, (_, examples) in towers.items()
    }
    expected = {
        name: torch_runtime.TorchTower(module).encode(held_out[name])
        for name, (module, _) in towers.items()
    }
    take_shortcuts(clip, weights.id, torch.from_numpy(np.stack(calibration["text"])))
    checks = {}
    for name, (module, _) in towers.items():
        for precision in _compile_at_rising_precision(module, calibration[name], folder, name):
            cosines = _cosines(folder, name, held_out[name], expected[name])
            if agrees(cosines):
                checks[name] = {"precision": precision, "cosine": float(cosines.mean())}
                break
        else:
            raise ModelError(f"Its {name} tower disagrees with torch at every precision.")
    text = export_tokenizer(tokenizer, texts, folder / "tokenizer.json")
    inputs = Inputs(
        dimension=expected["text"].shape[1],
        picture=resize,
        text_length=tokenizer.context_length,
        text=text,
    )
    (folder / "inputs.json").write_text(inputs.model_dump_json())
    (folder / "check.json").write_text(json.dumps(checks))


def _cosines(folder: Path, name: str, inputs: Sequence[Input], expected: Vectors) -> Vectors:
    """Agreement with torch through both ways that a tower runs: in bulk, and a lone query."""
    tower = openvino_runtime.OpenVinoTower(folder, name)
    lone = np.vecdot(tower.encode_query(inputs[0]), expected[:1])
    return np.concatenate([np.vecdot(tower.encode(inputs), expected), lone])


def _compile_at_rising_precision(
    module: nn.Module, calibration: Sequence[Input], folder: Path, name: str
) -> Iterator[str]:
    core = openvino_runtime.core()
    graphs = {}
    for size in {1, openvino_runtime.BATCH_SIZES[name]}:
        starts = range(0, len(calibration) - size + 1, size)
        batches = [np.stack(calibration[start : start + size]) for start in starts]
        with torch.no_grad():
            example = torch.from_numpy(batches[0])
            graph = ov.convert_model(module.eval(), example_input=example, input=[example.shape])
        feeds = [[batch] for batch in batches]
        if name == "text" and (table := _take_out_embeddings(graph)) is not None:
            np.save(openvino_runtime.table_file(folder, name), table)
            feeds = [[batch, table[batch].astype(np.float32)] for batch in batches]
        graphs[size] = graph, feeds
    has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for precision in ("int8", "bf16", "f32") if has_bf16 else ("int8", "f32"):
        options = {"INFERENCE_PRECISION_HINT": "f32" if precision == "int8" else precision}
        for size, (graph, feeds) in graphs.items():
            model = quantise(graph, feeds) if precision == "int8" else graph
            exported = core.compile_model(model, "CPU", options).export_model()
            file = openvino_runtime.compiled_file(folder, name, size)
            file.unlink(missing_ok=True)  # The previous attempt may still be mapped.
            file.write_bytes(exported.getbuffer())
        yield precision


def _take_out_embeddings(graph: Any) -> Input | None:
    """Make the embedded tokens a second input, and return the table that they came from."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "Gather":
            continue
        table, indices = (node.input_value(number).get_node() for number in (0, 1))
        while indices.get_type_name() == "Convert":
            indices = indices.input_value(0).get_node()
        if table.get_type_name() == "Constant" and indices.get_type_name() == "Parameter":
            embedded = ov.opset13.parameter(node.output(0).shape, np.float32)
            node.output(0).replace(embedded.output(0))
            graph.add_parameters([embedded])
            return table.data.astype(np.float16)
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    identity, source, destination, threads = sys.argv[1:]
    try:
        found = Weights(BackboneId.model_validate_json(identity), Path(source))
        convert(found, Path(destination), int(threads))
    except CrosslensError as error:
        sys.exit(str(error))
