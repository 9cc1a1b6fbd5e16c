"""The reference runtime: open_clip on torch, in float32."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import open_clip
import torch
from torch import Tensor, nn

from crosslens.corpus.errors import ModelError
from crosslens.models.arrays import Vectors, unit
from crosslens.models.inputs import PictureInput, Tokenize, Tokens
from crosslens.models.towers import Checked, Input, Tower
from crosslens.models.weights import Weights


class PictureModule(nn.Module):
    """(batch, height, width, 3) bytes to vectors."""

    def __init__(self, clip: Any) -> None:
        super().__init__()
        self.clip = clip
        preprocess = open_clip.get_model_preprocess_cfg(clip)
        mean, std = (255 * torch.tensor(preprocess[name]) for name in ("mean", "std"))
        self._dtype = next(clip.parameters()).dtype
        self.mean = nn.Buffer(mean.view(1, 3, 1, 1), persistent=False)
        self.scale = nn.Buffer(1 / std.view(1, 3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        planes = pixels.float().permute(0, 3, 1, 2)
        scaled = ((planes - self.mean) * self.scale).contiguous()
        return self.clip.encode_image(scaled.to(self._dtype))


class TextModule(nn.Module):
    """(batch, length) token ids to vectors."""

    def __init__(self, clip: Any) -> None:
        super().__init__()
        self.clip = clip

    def forward(self, tokens: Tensor) -> Tensor:
        return self.clip.encode_text(tokens)


class TorchTower(Tower):
    batch_size = 16
    streams = 1

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._module = module.eval()
        self._one_at_a_time = threading.Lock()

    def encode(self, inputs: Sequence[Input]) -> Vectors:
        with self._one_at_a_time, torch.inference_mode():
            outputs = [self._module(torch.from_numpy(batch)) for batch in self._batches(inputs)]
            return unit(torch.cat(outputs).numpy())

    def _encode_now(self, inputs: Sequence[Input]) -> Vectors:
        return self.encode(inputs)


MODULES: dict[str, Callable[[Any], nn.Module]] = {"image": PictureModule, "text": TextModule}


def load_towers(clip: Any) -> Checked:
    towers = {name: TorchTower(module(clip)) for name, module in MODULES.items()}
    return towers, {name: {"precision": "f32", "cosine": 1} for name in towers}


def load_clip(weights: Weights, threads: int | None = None) -> Any:
    if threads:
        torch.set_num_threads(threads)
    try:
        return open_clip.create_model(
            f"local-dir:{weights.folder}", require_pretrained=True, pretrained_text=False
        ).eval()
    except Exception as error:
        raise _unloadable(weights, error) from error


def load_open_clip_tokenizer(weights: Weights) -> Any:
    logging.getLogger("transformers").setLevel(logging.ERROR)
    try:
        return open_clip.get_tokenizer(f"local-dir:{weights.folder}")
    except Exception as error:
        raise _unloadable(weights, error) from error


def tokenize_with(tokenizer: Any) -> Tokenize:
    one_at_a_time = threading.Lock()  # Hugging Face tokenizers change their own state per call.

    def tokenize(text: str) -> tuple[Tokens, bool]:
        with one_at_a_time:
            length = len(tokenizer.encode(text, add_special_tokens=True))
            return np.asarray(tokenizer([text])[0]), length > tokenizer.context_length

    return tokenize


def picture_input(clip: Any) -> PictureInput:
    preprocess = open_clip.get_model_preprocess_cfg(clip)
    height, width = np.broadcast_to(preprocess["size"], 2).tolist()
    return PictureInput(
        width=width,
        height=height,
        interpolation=preprocess["interpolation"],
        resize_mode=preprocess["resize_mode"],
    )


def _unloadable(weights: Weights, error: Exception) -> ModelError:
    reason = str(error).partition("\n")[0].rstrip(".:")
    return ModelError(f"open_clip cannot load {weights.id.name}: {reason}.")
