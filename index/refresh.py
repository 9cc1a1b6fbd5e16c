"""Change a collection's model while it serves, and change it back."""

import logging
from collections.abc import Callable
from functools import cache

from pydantic import BaseModel, Field

from crosslens.corpus.errors import NotFoundError
from crosslens.index import maintenance
from crosslens.index.catalogue import Catalogue
from crosslens.index.catching_up import CatchUp
from crosslens.index.comparison import Comparison, compare
from crosslens.index.comparison_data import Rivals
from crosslens.index.datasets import Data
from crosslens.index.entries import Progress
from crosslens.index.generations import add_generation, read_generation, read_generations
from crosslens.index.index_updates import update_indexes_of
from crosslens.index.views import view_of
from crosslens.models.identity import ModelId
from crosslens.models.loading import load_model
from crosslens.models.model import Model
from crosslens.models.settings import Settings

log = logging.getLogger(__name__)

_NAMED_IN_LOG = 200


class RefreshReport(BaseModel):
    switched: bool
    model: ModelId = Field(description="The one that is live now.")
    objection: str | None = Field(None, description="Why it did not switch, or would not have.")
    comparison: Comparison | None = None
    degraded: dict[str, str] = Field({}, description="Items that cannot be encoded again, and why.")


def refresh(
    catalogue: Catalogue,
    live: Callable[[], Model],
    new: Model,
    check: Data | None,
    margin: float,
    force: bool,
    progress: Progress,
) -> RefreshReport:
    """What it has encoded stays, whether it is interrupted or refuses, for the next try."""
    with catalogue.lock("refresh", 0, "Another refresh"):
        old = live()
        report = RefreshReport(switched=False, model=old.id)
        if old.id.fingerprints == new.id.fingerprints:
            return report
        _start_building(catalogue, new)
        catch_up = CatchUp(catalogue, "building", lambda: new, force)
        if _is_stopped(report, catch_up.foresee(), force):
            return report
        report.comparison = compare(Rivals(catalogue, catch_up, old, new, progress), check, margin)
        report.objection = report.comparison.objection
        if _is_stopped(report, catch_up.degraded, force):
            return report
        catch_up.encode(progress)
        if _is_stopped(report, catch_up.degraded, force):  # A share may have gone away meanwhile.
            return report
        _build_indexes(catalogue, catch_up, new)
        with maintenance.replacing_files(catalogue):  # It also clears away the oldest generation.
            catch_up.switch(progress)
        report.switched, report.model, report.degraded = True, new.id, catch_up.degraded
        return report


def rollback(
    catalogue: Catalogue, settings: Settings, force: bool, progress: Progress
) -> RefreshReport:
    """The model loads only if something was written since the refresh."""
    with catalogue.lock("refresh", 0, "A refresh"):
        with catalogue.read() as db:
            previous = read_generations(db, catalogue.folder).get("previous")
        if not previous:
            raise NotFoundError(f"{catalogue.folder.name} has no earlier model to go back to.")
        model = cache(lambda: load_model(previous.model, settings, catalogue.folder))
        catch_up = CatchUp(catalogue, "previous", model, force)
        report = RefreshReport(switched=False, model=catalogue.model_id)
        if not _is_stopped(report, catch_up.foresee(), force):
            catch_up.switch(progress)
            report.switched, report.model, report.degraded = True, previous.model, catch_up.degraded
        return report


def _is_stopped(report: RefreshReport, degraded: dict[str, str], force: bool) -> bool:
    """Names the items that the report does not have yet, and adds them to it."""
    unnamed = [(id, fate) for id, fate in degraded.items() if id not in report.degraded]
    for item_id, fate in unnamed[:_NAMED_IN_LOG]:
        log.warning("%r cannot be encoded again: %s.", item_id, fate)
    if len(unnamed) > _NAMED_IN_LOG:
        log.warning("There are %d more.", len(unnamed) - _NAMED_IN_LOG)
    report.degraded = dict(degraded)
    if degraded:
        report.objection = f"{len(degraded):,} of the items cannot be encoded again."
    return bool(report.objection) and not force


def _start_building(catalogue: Catalogue, new: Model) -> None:
    with maintenance.replacing_files(catalogue):
        new.keep_copy(catalogue.folder)
        with catalogue.write() as db:
            begun = read_generations(db, catalogue.folder).get("building")
            if not (begun and begun.is_of(new)):
                add_generation(db, catalogue.folder, new, "building")


def _build_indexes(catalogue: Catalogue, catch_up: CatchUp, new: Model) -> None:
    catch_up.extend_gallery()
    with maintenance.replacing_files(catalogue):
        with catalogue.read() as db:
            building = read_generation(catalogue, db, "building")
            view = view_of(catalogue, db, building, catch_up.reached_part)
        update_indexes_of(catalogue, view, lambda: new, tolerance=0)
