"""The runs of one SRCL training: both stages for each fold, and the fusion network."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from crosslens.models.examples import Dataset
from crosslens.models.identity import BackboneId
from crosslens.models.training.adapters import Adapters
from crosslens.models.training.itm import Itm
from crosslens.models.training.loop import Method, Plan
from crosslens.models.training.options import SrclOptions
from crosslens.models.training.pairs import owners_of
from crosslens.models.training.series import Series, contents_of
from crosslens.models.training.srcl import Encoders, Srcl

if TYPE_CHECKING:  # It imports open_clip, which takes seconds and which adapters do without.
    from crosslens.models.training.tower_tuning import FrozenTowers, TowerChanges

_ITM_PLAN: dict[str, Any] = {"epochs": 4, "learning_rate": 1e-3, "accumulate": 1}
_SECOND_STAGE_OPTIONS = {"loss", "mask_rate", "softening"}

Tensors = dict[str, NDArray[Any]]


class Runs:
    """Each resumes from a checkpoint of its own."""

    def __init__(
        self,
        backbone: BackboneId,
        data: Dataset,
        options: SrclOptions,
        checkpoints: Path,
        progress: Callable[[int, int], None],
        folds: int,
    ) -> None:
        stages = 1 if options.loss == "infonce" else 2
        epochs = stages * options.epochs + options.rerank * _ITM_PLAN["epochs"]
        settings = options.model_dump_json(exclude=_SECOND_STAGE_OPTIONS | {"plain", "rerank"})
        deciding = [f"{settings} {backbone.fingerprint}".encode(), owners_of(data).tobytes()]
        self.series = Series(
            checkpoints, chain(deciding, contents_of(data)), epochs, progress, folds
        )
        self._options = options

    def adapters(self, name: str, data: Dataset) -> Tensors:
        return self._both_stages(name, data, lambda: Adapters(data)).tensors()

    def towers(self, name: str, data: Dataset, towers: "FrozenTowers") -> "TowerChanges":
        return self._both_stages(name, data, lambda: towers.changes(self._options))

    def fusion(self, name: str, data: Dataset) -> Tensors:
        if not self._options.rerank:
            return {}
        return self._train(f"{name}, matching", lambda: Itm(data), **_ITM_PLAN).tensors()

    def encoded(self, encoders: Encoders, data: Dataset) -> Dataset:
        size = self._options.batch_size
        return {
            m: replace(each, vectors=encoders.encode(m, each, size)) for m, each in data.items()
        }

    def _both_stages(self, name: str, data: Dataset, build: Callable[[], Encoders]) -> Any:
        options = self._options
        first = self._train(f"{name}, InfoNCE", lambda: Srcl(build, data, options), shared=True)
        if options.loss == "infonce":
            return first.encoders
        reference = {m: each.vectors for m, each in self.encoded(first.encoders, data).items()}
        del first
        return self._train(name, lambda: Srcl(build, data, options, reference)).encoders

    def _train(
        self, name: str, build: Callable[[], Method], shared: bool = False, **changes: Any
    ) -> Any:
        """A `shared` run does not depend on the second stage's options."""
        options = self._options
        variant = (
            [] if shared else [getattr(options, each) for each in sorted(_SECOND_STAGE_OPTIONS)]
        )
        checkpoint = self.series.checkpoint(" ".join(map(str, [name, *variant])))
        fields = options.model_dump(include={"epochs", "learning_rate", "seed", "accumulate"})
        plan = Plan(checkpoint=checkpoint, cosine_decay=True, **fields | changes)
        return self.series.train(name, build, plan)
