"""A backbone: two towers and their inputs, on any runtime."""

import json
import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

from filelock import FileLock
from PIL import Image

from crosslens.corpus.errors import ModelError
from crosslens.corpus.pictures import WORKING_SIDE, Picture, decode_picture
from crosslens.corpus.records import sentence
from crosslens.corpus.samples import CAPTIONS, sample_paths
from crosslens.models.arrays import Vectors
from crosslens.models.devices import chosen_device
from crosslens.models.files import atomically, remove
from crosslens.models.identity import BackboneId
from crosslens.models.inputs import Inputs, PictureInput, Tokenize
from crosslens.models.settings import Runtime, Settings
from crosslens.models.towers import Input, Tower
from crosslens.models.weights import Weights, find_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backbone:
    id: BackboneId
    runtime: Runtime | Literal["cuda"]
    dimension: int
    folder: Path
    """Where things computed once for these weights are cached."""
    precision: dict[str, Any]
    resize: PictureInput
    text_length: int
    load_tokenizer: Callable[[], Tokenize]
    image_tower: Tower
    text_tower: Tower

    def decode(self, data: bytes) -> Picture:
        return decode_picture(data, max(WORKING_SIDE, self.resize.width, self.resize.height))

    def encode_pictures(self, pictures: Sequence[Image.Image]) -> Vectors:
        return self.image_tower.encode([self.resize(picture) for picture in pictures])

    def encode_texts(self, texts: Sequence[str]) -> Vectors:
        return self.text_tower.encode([self.load_tokenizer()(text)[0] for text in texts])

    def encode_picture_query(self, picture: Image.Image) -> Vectors:
        return self.image_tower.encode_query(self.resize(picture))

    def encode_text_query(self, text: str) -> tuple[Vectors, bool]:
        """The vector, and whether the text was cut to fit the model."""
        tokens, truncated = self.load_tokenizer()(text)
        return self.text_tower.encode_query(tokens), truncated


# Collections with the same weights share one copy of them, and one queue of queries.
_in_use: WeakValueDictionary[object, Backbone] = WeakValueDictionary()


def load_backbone(identity: BackboneId, settings: Settings) -> Backbone:
    """Load exactly these weights. Once converted, the original files are not needed."""
    folder = settings.cache / "models" / identity.fingerprint[:24]
    # Fine-tuned towers are copied from where their id says, and another copy may have gone.
    device = chosen_device(settings)
    key = (
        folder,
        device,
        settings.runtime,
        settings.threads,
        identity.tuned_from and identity.name,
    )
    if backbone := _in_use.get(key):
        return backbone
    if device != "cpu":
        try:
            weights = find_again(identity, settings)
            return _in_use.setdefault(key, _on_torch(weights, folder, device, settings))
        except (ModelError, RuntimeError) as error:  # Such as memory that others have taken.
            if settings.device != "auto":
                raise ModelError(
                    f"The model does not load on {device}: {sentence(error)}"
                ) from None
            log.warning("Using the CPU, since the model does not load on the GPU.")
    if settings.runtime == "torch":
        weights = find_again(identity, settings)
        return _in_use.setdefault(key, _on_torch(weights, folder, "cpu", settings))
    return _in_use.setdefault(key, _on_openvino(identity, folder, settings))


def find_again(identity: BackboneId, settings: Settings) -> Weights:
    weights = find_weights(identity.name, settings.cache, identity.revision)
    if weights.id.fingerprint != identity.fingerprint:
        raise ModelError(f"The collection was built with {identity}, but that is now {weights.id}.")
    return Weights(identity, weights.folder)


def _on_torch(weights: Weights, folder: Path, device: str, settings: Settings) -> Backbone:
    from crosslens.models import gpu_runtime, torch_runtime

    clip = torch_runtime.load_clip(weights, settings.threads)
    tokenize = torch_runtime.tokenize_with(torch_runtime.load_open_clip_tokenizer(weights))
    resize, blank = torch_runtime.picture_input(clip), tokenize("")[0]
    if device == "cpu":
        towers, checks = torch_runtime.load_towers(clip)
    else:
        examples: dict[str, list[Input]] = {
            "image": [resize(decode_picture(path.read_bytes()).pixels) for path in sample_paths()],
            "text": [tokenize(caption)[0] for caption in CAPTIONS.values()],
        }
        towers, checks = gpu_runtime.load_towers(clip, examples, device, settings.threads)
    return Backbone(
        id=weights.id,
        runtime="torch" if device == "cpu" else "cuda",
        dimension=towers["text"].encode([blank]).shape[1],
        folder=folder,
        precision=checks,
        resize=resize,
        text_length=len(blank),
        load_tokenizer=lambda: tokenize,
        image_tower=towers["image"],
        text_tower=towers["text"],
    )


def _on_openvino(identity: BackboneId, folder: Path, settings: Settings) -> Backbone:
    from crosslens.models.openvino_runtime import OpenVinoTower, build_name

    build = folder / build_name()
    if not build.exists():
        _convert_once(find_again(identity, settings), build, settings)
    inputs = Inputs.model_validate_json((build / "inputs.json").read_bytes())

    @cache
    def tokenizer() -> Tokenize:
        if inputs.text:
            return inputs.text.load(build / "tokenizer.json", inputs.text_length)
        from crosslens.models import torch_runtime as runtime

        weights = find_again(identity, settings)
        return runtime.tokenize_with(runtime.load_open_clip_tokenizer(weights))

    loading = threading.Lock()

    def load_tokenizer() -> Tokenize:
        with loading:
            return tokenizer()

    return Backbone(
        id=identity,
        runtime="openvino",
        dimension=inputs.dimension,
        folder=folder,
        precision=json.loads((build / "check.json").read_bytes()),
        resize=inputs.picture,
        text_length=inputs.text_length,
        load_tokenizer=load_tokenizer,
        image_tower=OpenVinoTower(build, "image", settings.threads),
        text_tower=OpenVinoTower(build, "text", settings.threads),
    )


def _convert_once(weights: Weights, build: Path, settings: Settings) -> None:
    build.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{build}.lock"):
        if build.exists():
            return
        log.info(
            "Converting %s for this processor. This takes a minute or two, once.", weights.id.name
        )
        for interrupted in build.parent.glob(f".{build.name}.*"):
            remove(interrupted)
        with atomically(build) as scratch:
            scratch.mkdir()
            # -P: a stray module in the user's working folder must not be imported.
            command = [sys.executable, "-P", "-m", "crosslens.models.convert"]
            arguments = [
                weights.id.model_dump_json(),
                weights.folder,
                scratch,
                settings.threads or 0,
            ]
            run = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
            if run.returncode:
                reason = run.stderr.strip().rpartition("\n")[2] or f"Exit status {run.returncode}."
                raise ModelError(
                    f"{weights.id.name} did not convert (--runtime torch skips this): {reason}"
                )
