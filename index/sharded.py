"""A collection in shards, read as one. The shards may be in other processes, on other machines."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NoReturn, TypeVar

from filelock import FileLock

from crosslens.corpus.errors import BusyError, InputError
from crosslens.index.catalogue import Kind
from crosslens.index.fields import joined_summaries
from crosslens.index.filters import FieldTypes
from crosslens.index.generations import ModelChangedError
from crosslens.index.items import Item, ItemPage, Listing, in_order
from crosslens.index.originals import Original
from crosslens.index.query import Answer, Query
from crosslens.index.reports import CollectionInfo
from crosslens.index.scopes import Statistics
from crosslens.index.search import search
from crosslens.index.shard import ShardState, Within
from crosslens.index.sharded_scope import Send, ShardedScope, ask
from crosslens.models.files import atomically
from crosslens.models.identity import ModelId
from crosslens.models.loading import load_model
from crosslens.models.model import Model
from crosslens.models.settings import Settings

Outcome = TypeVar("Outcome")


class ShardedCollection:
    """It has what the service reads of a `Collection`."""

    def __init__(self, name: str, shards: Sequence[Send], settings: Settings) -> None:
        self.name, self._shards, self._settings = name, shards, settings
        self._learning = threading.Lock()
        self._known: tuple[Model, tuple[str, ...], FieldTypes] | None = None
        self._statistics: dict[Kind, Statistics] = {}
        self.uuid = self._learn()[1][0].partition(" ")[0]

    @property
    def model(self) -> Model:
        assert self._known
        return self._known[0]

    @property
    def version(self) -> int:
        return sum(ask(self._shards, "version"))

    def search(self, query: Query) -> Answer:
        def attempt(model: Model, names: tuple[str, ...], fields: FieldTypes) -> Answer:
            def scope(model: Model, query: Query) -> AbstractContextManager[ShardedScope]:
                within = Within(names, query.target, query.filter, fields)
                width = model.backbone.dimension
                return nullcontext(ShardedScope(self._shards, within, width, self._statistics))

            return search(scope, model, query)

        return self._with_what_is_known(attempt, query.filter)

    def page(self, **given: Any) -> ItemPage:
        listing = Listing.checked(given)
        pages = self._with_what_is_known(
            lambda model, names, fields: ask(self._shards, "page", listing, fields), listing.filter
        )
        items = sorted((item for own, _ in pages for item in own), key=lambda item: item.number)
        shown, more = items[: listing.limit], any(more for _, more in pages)
        more = more or len(items) > listing.limit
        return ItemPage(items=shown, next_cursor=str(shown[-1].number) if more else None)

    def get(self, id: str) -> Item:
        return self.get_many([id])[0]

    def get_many(self, ids: Iterable[str]) -> list[Item]:
        ids = list(ids)
        return in_order([item for own in ask(self._shards, "items", ids) for item in own], ids)

    def numbered(self, numbers: Iterable[int]) -> list[Item]:
        numbers = list(numbers)
        found = {
            item.number: item for own in ask(self._shards, "numbered", numbers) for item in own
        }
        return [found[number] for number in numbers if number in found]

    def thumbnail(self, number: int, time: float | None = None) -> bytes:
        return self._ask_owner("thumbnail", number, time)

    def original(self, number: int) -> Original:
        found = self._ask_owner("original", number)
        path = found["path"] if found["path"] and found["path"].exists() else None
        read = partial(self._ask_owner, "read_original", number)
        return Original(**found | {"path": path, "read": read})

    def info(self) -> CollectionInfo:
        """The sources and the last run are the first shard's."""
        each: list[CollectionInfo] = ask(self._shards, "info")
        counts = ("items", "pictures", "texts", "videos")
        whole: dict[str, Any] = {name: sum(getattr(one, name) for one in each) for name in counts}
        whole["fields"] = joined_summaries([one.fields for one in each])
        whole["indexes"] = {
            f"{kind} {number}": index
            for number, one in enumerate(each)
            for kind, index in one.indexes.items()
        }
        return each[0].model_copy(update=whole | {"name": self.name})

    def write(self, *arguments: Any, **named: Any) -> NoReturn:
        raise InputError("A collection in shards takes no writes over HTTP; index each shard.")

    put = patch = delete = write

    def duplicates(self, **named: Any) -> NoReturn:
        raise InputError("Duplicates are found in one collection or shard at a time.")

    def warm_up(self) -> None:
        self.model.warm_up()

    def _ask_owner(self, method: str, number: int, *more: Any) -> Any:
        return ask([self._shards[number % len(self._shards)]], method, number, *more)[0]

    def _with_what_is_known(
        self, use: Callable[[Model, tuple[str, ...], FieldTypes], Outcome], filter: object
    ) -> Outcome:
        """Once more if a shard has another model by now, or perhaps a field that was unknown."""
        assert self._known
        try:
            return use(*self._known)
        except (ModelChangedError, InputError) as error:
            if isinstance(error, InputError) and not filter:
                raise
        return use(*self._learn())

    def _learn(self) -> tuple[Model, tuple[str, ...], FieldTypes]:
        states: list[ShardState] = ask(self._shards, "state")
        if len({state.model.fingerprints for state in states}) > 1:
            raise BusyError(f"The shards of {self.name} have different models; refresh them all.")
        fields: FieldTypes = {}
        for state in states:
            for name, types in state.fields.items():
                fields[name] = sorted({*fields.get(name, ()), *types})
        with self._learning:
            is_same = self._known and self.model.id.fingerprints == states[0].model.fingerprints
            model = self.model if is_same else self._load(states[0].model)
            self._known = model, tuple(state.name for state in states), fields
            return self._known

    def _load(self, identity: ModelId) -> Model:
        """This machine may have no shard, so it keeps a copy of the bundle in its cache."""
        bundles = self._settings.cache / "bundles"
        if not identity.bundle:
            return load_model(identity, self._settings)
        folder = identity.bundle.copy_in(bundles)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with atomically(folder) as scratch:
                    for name, content in ask(self._shards[:1], "bundle_files", identity)[0].items():
                        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                        (scratch / name).write_bytes(content)
        return load_model(identity, self._settings, bundles)
