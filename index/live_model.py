"""The model of a collection's live generation, whichever process last changed that."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from crosslens.index.catalogue import Catalogue
from crosslens.index.generations import ModelChangedError
from crosslens.models.loading import check_same_model, find_model, load_model
from crosslens.models.model import Model
from crosslens.models.settings import Settings

Outcome = TypeVar("Outcome")


class LiveModel:
    def __init__(self, catalogue: Catalogue, settings: Settings, loaded: Model | None) -> None:
        self._catalogue, self._settings, self._model = catalogue, settings, loaded
        self._loading = threading.Lock()
        self._named = None
        if settings.model:  # The same weights, perhaps in a new place.
            self._named = check_same_model(catalogue.model_id, find_model(settings.model, settings))

    def __call__(self) -> Model:
        with self._loading:
            live = self._catalogue.model_id
            if not self._model or self._model.id.fingerprints != live.fingerprints:
                if self._named and self._named.fingerprints == live.fingerprints:
                    live = self._named
                self._model = load_model(live, self._settings, self._catalogue.folder)
            return self._model

    def use(self, job: Callable[[Model], Outcome]) -> Outcome:
        """Again, if another model went live meanwhile."""
        while True:
            with suppress(ModelChangedError):
                return job(self())
