"""Bring a collection's indexes up to date in the background, once writes have left them behind."""

import logging
import threading

from crosslens.corpus.errors import CrosslensError
from crosslens.index.building import MAX_UNINDEXED
from crosslens.index.catalogue import Catalogue
from crosslens.index.index_updates import stale_kinds, update_indexes
from crosslens.index.live_model import LiveModel
from crosslens.index.views import Views

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, catalogue: Catalogue, views: Views, model: LiveModel) -> None:
        self._catalogue, self._views, self._model = catalogue, views, model
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def start_if_due(self) -> None:
        if self._catalogue.read_only:
            return
        with self._views.read() as (db, view):
            stale = stale_kinds(db, view, MAX_UNINDEXED)
        with self._starting:
            if stale and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="crosslens-upkeep")
                self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        try:
            update_indexes(self._catalogue, self._views, self._model, MAX_UNINDEXED)
        except CrosslensError as error:  # Search stays right without it, only slower.
            log.warning("The index of %s was not updated. %s", self._catalogue.name, error)
