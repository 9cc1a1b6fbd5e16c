"""Starting an index run: what is checked before a source is read or a collection is made."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crosslens.corpus.embeddings import is_embeddings_folder
from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Findings, SourceOptions
from crosslens.corpus.sources import read_source
from crosslens.index.catalogue import Catalogue, check_can_create
from crosslens.index.entries import Progress
from crosslens.index.reports import RunReport
from crosslens.index.sources import source_at
from crosslens.index.sync import Run, RunMemory
from crosslens.models.model import Model
from crosslens.models.settings import Settings

PathLike = str | os.PathLike[str]


def check_first_run(source: PathLike, folder: Path, model: str | None, **options: Any) -> None:
    """A bad source creates and downloads nothing."""
    location = Path(source)
    if location.resolve() == folder.resolve():
        raise InputError("The collection needs a folder of its own, apart from the source.")
    check_can_create(folder)
    next(read_source(location, SourceOptions().updated(options), Findings()))
    _check_model_is_named(location, model)


class Indexer:
    def __init__(
        self, catalogue: Catalogue, settings: Settings, model: Callable[[], Model]
    ) -> None:
        self._catalogue, self._settings, self._model = catalogue, settings, model
        self._memory = RunMemory()

    def run(
        self,
        source: PathLike,
        options: dict[str, Any],
        *,
        prune: bool,
        restore: bool,
        ray: str | None,
        progress: Progress,
    ) -> RunReport:
        """Hold the "run" lock."""
        location = Path(source).expanduser().resolve()
        with self._catalogue.read() as db:
            # Only the first store is sure to be of the model that was named for known sources.
            if not source_at(db, location) or self._catalogue.generation(db).store != 1:
                _check_model_is_named(location, self._settings.model)
        run = Run(self._catalogue, location, options, restore, self._memory)
        run.apply(self._model, progress)
        return run.finish(prune)


def _check_model_is_named(source: Path, model: str | None) -> None:
    if not model and is_embeddings_folder(source):
        raise InputError("An embeddings folder does not name its model; give it with --model.")
