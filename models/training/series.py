"""The runs that make one bundle, such as validation's folds and the final fit."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from crosslens.models.examples import Dataset
from crosslens.models.training.checkpoints import Record
from crosslens.models.training.distributed import is_first
from crosslens.models.training.loop import Method, Plan, train

log = logging.getLogger(__name__)

Histories = dict[str, list[Record]]
"""By run."""


class Series:
    """Its runs share a count of epochs, and a folder of checkpoints named by what decides them."""

    def __init__(
        self,
        checkpoints: Path,
        deciding: Iterable[bytes],
        epochs: int,
        progress: Callable[[int, int], None],
        folds: int = 0,
    ) -> None:
        """Each of the `folds`, and then the final fit, takes up to `epochs` over its runs."""
        digest = hashlib.sha256()
        for part in deciding:
            digest.update(part)
        self._folder = checkpoints / digest.hexdigest()[:16]
        self._total_epochs, self._progress = (folds + 1) * epochs, progress
        self.histories: Histories = {}
        if folds and is_first():
            message = "Training %d times, the last on everything: up to %d epochs in all."
            log.info(message, folds + 1, self._total_epochs)

    def checkpoint(self, name: str | None = None) -> Path:
        """A lone run needs no name, and its file stands in the folder's place."""
        return Path(f"{self._folder / name if name else self._folder}.safetensors")

    def train(
        self,
        name: str,
        build: Callable[[], Method],
        plan: Plan,
        measure: Callable[[Any, int], Record] = lambda method, epoch: {},
    ) -> Any:
        done = sum(map(len, self.histories.values()))

        def after_epoch(method: Method, epoch: int) -> Record:
            self._progress(done + epoch, self._total_epochs)
            return measure(method, epoch)

        method, self.histories[name] = train(build, plan, after_epoch)
        return method

    def finish(self) -> Histories:
        """Validation may have cut runs short, or made them needless."""
        self._progress(self._total_epochs, self._total_epochs)
        return self.histories


def contents_of(data: Dataset) -> Iterator[bytes]:
    for examples in data.values():
        yield examples.vectors.tobytes()
        yield examples.classes.tobytes()
