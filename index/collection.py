"""A collection, as Python programs, the command line and the HTTP service all use it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import Metadata
from crosslens.corpus.sources import Scan
from crosslens.index import compaction, index_updates, maintenance, sources
from crosslens.index.batches import Batch, apply_batch
from crosslens.index.catalogue import Catalogue, is_collection
from crosslens.index.creating import check_can_create, create_catalogue
from crosslens.index.duplicates import Duplicates
from crosslens.index.entries import Progress, no_progress
from crosslens.index.indexing import Indexer
from crosslens.index.items import (
    Item,
    ItemPage,
    Listing,
    get_items,
    list_items,
    numbered_items,
    read_thumbnail,
)
from crosslens.index.live_model import LiveModel
from crosslens.index.originals import Original, Originals
from crosslens.index.python_files import PathLike, PictureLike, as_path, with_files_read
from crosslens.index.query import Answer, Query
from crosslens.index.reports import CollectionInfo, RunReport, describe
from crosslens.index.search import search
from crosslens.index.shelf_scope import ShelfScope
from crosslens.index.upkeep import Upkeep
from crosslens.index.views import Views
from crosslens.models.loading import find_model, load_model
from crosslens.models.model import Model
from crosslens.models.settings import DEFAULT_MODEL, Runtime, load_settings

if TYPE_CHECKING:
    from crosslens.index.refresh import RefreshReport


class Collection:
    """Items that can be searched by text, picture and sketch. Safe to share between threads.

    `model` is needed only to create a collection with another model than the default, or to say
    where a model's folder has moved. A collection refuses any other weights than its own.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        model: PathLike | None = None,
        runtime: Runtime | None = None,
        device: str | None = None,
        create: bool = False,
    ) -> None:
        folder = as_path(folder)
        self._settings = load_settings(
            model=model and os.fspath(model), runtime=runtime, device=device
        )
        created = None
        if create and not is_collection(folder):
            check_can_create(folder)
            found = find_model(self._settings.model or DEFAULT_MODEL, self._settings)
            created = load_model(found, self._settings)
            create_catalogue(folder, created)
        self.catalogue = Catalogue(folder)
        self.name, self.uuid = self.catalogue.name, self.catalogue.uuid
        self._live_model = LiveModel(self.catalogue, self._settings, created)
        self._indexer = Indexer(self.catalogue, self._settings, self._live_model)
        self.views = Views(self.catalogue)
        self._upkeep = Upkeep(self.catalogue, self.views, self._live_model)

    @property
    def model(self) -> Model:
        """The live model. A refresh by any process changes it, so do not keep it."""
        return self._live_model()

    @property
    def version(self) -> int:
        """Rises with every write."""
        with self.views.read() as (_, view):
            return view.version

    def search(self, query: Query | None = None, /, **fields: Any) -> Answer:
        """Search with a `Query`, or with its fields: `search(text="a dog", k=5)`.

        Here `image` and `sketch` also take a path or a Pillow image, and `video` a path.
        """
        if query is not None and (fields or not isinstance(query, Query)):
            raise InputError('Give either a Query or its fields by name: search(text="a dog").')
        query = query or Query.checked(with_files_read(fields))
        answer = self._live_model.use(partial(search, self._scope, query=query))
        if self.views.damaged:
            self._upkeep.start_if_due()
        return answer

    def index(
        self,
        source: PathLike | Scan,
        *,
        prune: bool = False,
        restore: bool = False,
        recall: float | None = None,
        ray: str | None = None,
        progress: Progress = no_progress,
        **options: Any,
    ) -> RunReport:
        """Add, update and remove items to match `source`, encoding only new content.

        `options` are the fields of `SourceOptions`, and are remembered for later runs.
        `restore` brings back this source's items that were deleted through the API.
        `ray` is the address of a Ray cluster to encode on, or "local".
        """
        if recall is not None and not 0.5 <= recall <= 1:
            raise InputError("The recall target must lie between 0.5 and 1.")
        with self.catalogue.lock("run", 0, "Another index run"):
            report = self._indexer.run(
                source, options, prune=prune, restore=restore, ray=ray, progress=progress
            )
            if recall is not None:
                with self.catalogue.write() as db:
                    db.execute("UPDATE collection SET recall_target = ?", [recall])
            self.update_indexes()
        return report

    def put(
        self,
        id: str,
        *,
        image: PictureLike | None = None,
        text: str | None = None,
        metadata: Metadata | None = None,
    ) -> Item:
        """Add or replace a picture, a text, or a picture with its caption."""
        item = {"id": id, "image": image, "text": text, "metadata": metadata or {}}
        return self.write(put=[item])[0]

    def patch(self, id: str, metadata: Metadata) -> Item:
        """Set metadata fields; None removes one. Index runs keep these edits."""
        return self.write(patch=[{"id": id, "metadata": metadata}])[0]

    def delete(self, *ids: str) -> None:
        """Delete items. Their files stay, and index runs do not bring them back."""
        self.write(delete=ids)

    def write(
        self,
        batch: Batch | None = None,
        /,
        *,
        put: Iterable[dict[str, Any]] = (),
        patch: Iterable[dict[str, Any]] = (),
        delete: Iterable[str] = (),
    ) -> list[Item]:
        """Apply many changes, all or none. They are on disk and searchable on return."""
        put = [with_files_read(item, to_keep=True) for item in put]
        batch = batch or Batch.checked({"put": put, "patch": patch, "delete": delete})
        apply = partial(apply_batch, self.catalogue, batch=batch)
        written = self._live_model.use(apply) if batch.put else apply(None)
        self._upkeep.start_if_due()
        return written

    def get(self, id: str) -> Item:
        return self.get_many([id])[0]

    def get_many(self, ids: Iterable[str]) -> list[Item]:
        with self.catalogue.read() as db:
            return get_items(db, list(ids))

    def numbered(self, numbers: Iterable[int]) -> list[Item]:
        """Those of the items with these numbers that exist."""
        with self.catalogue.read() as db:
            return numbered_items(db, list(numbers))

    def page(self, **listing: Any) -> ItemPage:
        """A page of items, oldest first. Takes `filter`, `limit` and `cursor`."""
        with self.catalogue.read() as db:
            return list_items(db, Listing.checked(listing))

    def items(self, filter: dict[str, Any] | None = None) -> Iterator[Item]:
        cursor: str | None = "0"
        while cursor:
            page = self.page(filter=filter, cursor=cursor, limit=1000)
            yield from page.items
            cursor = page.next_cursor

    def thumbnail(self, item: str | int, time: float | None = None) -> bytes:
        """The JPEG of an item, by id or by number; of a video, the frame nearest to `time`."""
        number = self.get(item).number if isinstance(item, str) else item
        with self.catalogue.read() as db:
            return read_thumbnail(db, number, time)

    def original(self, number: int) -> Original:
        """An item's own file. Raises NotFoundError if it cannot be had now."""
        with self.catalogue.read() as db:
            return Originals(self.catalogue, db).find(db, number)

    def duplicates(self, *, progress: Progress = no_progress) -> Duplicates:
        """Groups of near-duplicate pictures, and of videos that share footage."""
        from crosslens.index.duplicate_search import find_duplicates  # Slow to import.

        return self._live_model.use(partial(find_duplicates, self.views, progress=progress))

    def info(self) -> CollectionInfo:
        return describe(self.catalogue)

    def move_source(self, name: str, location: PathLike) -> None:
        """Say where a source now lives. Its items keep their ids and vectors."""
        sources.move_source(self.catalogue, name, location)

    def remove_source(self, name: str) -> int:
        """Forget a source and its items, and return how many there were."""
        return sources.remove_source(self.catalogue, name)

    def refresh(
        self,
        model: PathLike,
        *,
        check: PathLike | None = None,
        margin: float = 2,
        force: bool = False,
        progress: Progress = no_progress,
    ) -> "RefreshReport":
        """Switch to another model, if it loses at most `margin` points. The report says if it did.

        The models are compared on `check`, or else on captioned items that training did not use.
        """
        from crosslens.index.datasets import read_data
        from crosslens.index.refresh import refresh

        if not 0 <= margin <= 100:
            raise InputError("The margin must lie between 0 and 100 points.")
        data = read_data(as_path(check)) if check else None
        new = load_model(find_model(os.fspath(model), self._settings), self._settings)
        return refresh(self.catalogue, self._live_model, new, data, margin, force, progress)

    def rollback(self, *, force: bool = False, progress: Progress = no_progress) -> "RefreshReport":
        """Go back to the model before the last refresh. A second call undoes the first."""
        from crosslens.index.refresh import rollback

        report = rollback(self.catalogue, self._settings, force, progress)
        if report.switched:
            self.update_indexes()  # Compaction leaves the previous model without any.
        return report

    def backup(self, destination: PathLike) -> None:
        maintenance.backup(self.catalogue, as_path(destination))

    def split(self, destination: PathLike, shards: int) -> None:
        """Copy the items into that many collections inside a new folder, for serving on Ray."""
        from crosslens.index.splitting import split

        split(self.catalogue, self._live_model, as_path(destination), shards)

    def compact(self) -> int:
        """Erase what deleted items left on disk, and return the bytes saved."""
        return compaction.compact(self.catalogue, self._live_model)

    def update_indexes(self) -> None:
        """Bring the FAISS files up to date now. Index runs and writes do so by themselves."""
        index_updates.update_indexes(self.catalogue, self.views, self._live_model, tolerance=0)

    def warm_up(self) -> None:
        """Load now what the first query of each kind would otherwise wait for."""
        self.model.warm_up()
        self._upkeep.start_if_due()

    def close(self) -> None:
        self._upkeep.wait()
        self.catalogue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _scope(self, model: Model, query: Query) -> Iterator[ShelfScope]:
        with self.views.read() as (db, view):
            view.generation.check_is_of(model)
            yield ShelfScope(db, view, query.target, query.filter)
