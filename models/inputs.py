"""What a backbone is fed: resized pixels and token ids, made without importing torch."""

import html
import string
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import ftfy
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

Tokens = NDArray[np.int64]
Tokenize = Callable[[str], tuple[Tokens, bool]]
"""Text to one row of padded token ids, and whether the text was cut to fit."""

_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))


class PictureInput(BaseModel, frozen=True):
    width: int
    height: int
    interpolation: str
    resize_mode: str

    def __call__(self, picture: Image.Image) -> NDArray[np.uint8]:
        """Resize as open_clip does. The result is (height, width, 3); the tower normalises it."""
        size = (self.width, self.height)
        method = Image.Resampling["BILINEAR" if self.interpolation == "bilinear" else "BICUBIC"]
        if self.resize_mode == "squash":
            return np.asarray(picture.resize(size, method))
        ratios = (picture.width / self.width, picture.height / self.height)
        if self.resize_mode == "longest":
            width, height = (max(round(side / max(ratios)), 1) for side in picture.size)
            canvas = Image.new("RGB", size)
            corner = ((self.width - width) // 2, (self.height - height) // 2)
            canvas.paste(picture.resize((width, height), method), corner)
            return np.asarray(canvas)
        # Resampling only the centre equals resizing and cropping, and cannot blow up a thin strip.
        width, height = (int(side / min(ratios) + 1e-6) for side in picture.size)
        left, top = round((width - self.width) / 2), round((height - self.height) / 2)
        x, y = picture.width / width, picture.height / height
        right, bottom = (left + self.width) * x, (top + self.height) * y
        box = (left * x, top * y, min(right, picture.width), min(bottom, picture.height))
        return np.asarray(picture.resize(size, method, box))


class TextInput(BaseModel, frozen=True):
    """How to get open_clip's token ids from a `tokenizers` file."""

    pad_id: int
    clean: Literal["canonicalize", "lower", "whitespace"]

    def load(self, file: Path, length: int) -> Tokenize:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=self.pad_id)

        def tokenize(text: str) -> tuple[Tokens, bool]:
            encoding = tokenizer.encode(self._cleaned(text))
            return np.array(encoding.ids, np.int64), bool(encoding.overflowing)

        return tokenize

    def _cleaned(self, text: str) -> str:
        text = html.unescape(html.unescape(ftfy.fix_text(text)))
        if self.clean == "canonicalize":
            text = text.translate(_NO_PUNCTUATION)
        return " ".join((text if self.clean == "whitespace" else text.lower()).split())


class Inputs(BaseModel, frozen=True):
    """Everything about a backbone that is not a tower."""

    dimension: int
    picture: PictureInput
    text_length: int
    text: TextInput | None
    """None where only open_clip's own tokenizer gives the right ids."""
