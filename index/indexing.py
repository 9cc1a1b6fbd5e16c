"""Starting an index run: what is checked before a source is read or a collection is made."""

from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from crosslens.corpus.errors import InputError, ModelError
from crosslens.corpus.locations import locate
from crosslens.corpus.records import Record, SourceOptions
from crosslens.corpus.sources import Scan
from crosslens.index.catalogue import Catalogue
from crosslens.index.cluster import connect, require_ray
from crosslens.index.contents import stored_contents
from crosslens.index.creating import check_can_create
from crosslens.index.entries import Entry, Preparer, Progress
from crosslens.index.generations import read_generation
from crosslens.index.python_files import PathLike
from crosslens.index.ray_preparer import RayPreparer
from crosslens.index.reports import RunReport
from crosslens.index.sources import source_at
from crosslens.index.sync import Run, RunMemory
from crosslens.models.model import Model
from crosslens.models.settings import Settings


def check_first_run(source: PathLike, folder: Path, model: str | None, **options: Any) -> Scan:
    """A bad source creates and downloads nothing. The first run goes on from the scan."""
    location = locate(source)
    if location == folder.resolve():
        raise InputError("The collection needs a folder of its own, apart from the source.")
    check_can_create(folder)
    scan = Scan(location, SourceOptions().updated(options))
    _check_model_is_named(scan, model)
    return scan


class Indexer:
    def __init__(
        self, catalogue: Catalogue, settings: Settings, model: Callable[[], Model]
    ) -> None:
        self._catalogue, self._settings, self._model = catalogue, settings, model
        self._memory = RunMemory()
        self._opened_with = catalogue.model_id.backbone

    def run(
        self,
        source: PathLike | Scan,
        options: dict[str, Any],
        *,
        prune: bool,
        restore: bool,
        ray: str | None,
        progress: Progress,
    ) -> RunReport:
        """Hold the "run" lock."""
        if ray:
            require_ray()
        location = source.location if isinstance(source, Scan) else locate(source)
        with self._catalogue.read() as db:
            known, store = source_at(db, location), read_generation(self._catalogue, db).store
        if isinstance(source, Scan) and not known:
            scan = source
        else:
            scan = Scan(location, (known.options if known else SourceOptions()).updated(options))
        # Only the first store is sure to be of the model that was named for known sources.
        if not known or store != 1:
            _check_model_is_named(scan, self._settings.model)
        run = Run(self._catalogue, scan, restore, self._memory)
        if run.has_work:
            ray = None if scan.is_embeddings else ray  # Those need no encoding.
            # Once for all jobs: the threads of one that a refresh cut short outlive it.
            with connect(ray, worker_logs=False) if ray else nullcontext():
                prepare = partial(self._prepare, bool(ray), scan.options.gps)
                run.apply(self._model, prepare, progress)
        return run.finish(prune)

    def _prepare(
        self, on_ray: bool, gps: bool, model: Model, records: Sequence[Record]
    ) -> Generator[list[Entry], None, None]:
        if records[0].vectors and model.id.backbone.fingerprint != self._opened_with.fingerprint:
            raise ModelError(
                f"The collection has changed to {model.id.backbone}, and these vectors may still "
                f"be those of {self._opened_with}."
            )
        if on_ray:
            return RayPreparer(self._catalogue, model.backbone, self._settings, gps).stream(records)
        known = stored_contents(self._catalogue, model.backbone)
        return Preparer(model.backbone, known, gps).stream(records)


def _check_model_is_named(scan: Scan, model: str | None) -> None:
    if not model and scan.is_embeddings:
        raise InputError("An embeddings folder does not name its model; give it with --model.")
