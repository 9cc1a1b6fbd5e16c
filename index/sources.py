"""The sources that a collection knows, each by a name that outlasts its location."""

import itertools
import os
from dataclasses import dataclass

from crosslens.corpus.errors import InputError, NotFoundError
from crosslens.corpus.locations import Location, locate, location_at
from crosslens.corpus.records import SourceOptions
from crosslens.corpus.shares import parse_share, shard_of
from crosslens.corpus.sources import exists, is_folder
from crosslens.index.catalogue import Catalogue, Connection, scalar
from crosslens.index.vectors import integers
from crosslens.index.writer import writing


@dataclass(frozen=True)
class Source:
    id: int
    name: str
    prefix: str
    location: Location
    options: SourceOptions

    def takes(self, name: str) -> bool:
        """Whether the item of this name falls to this collection, if that is a shard."""
        if not self.options.shard:
            return True
        number, count = parse_share(self.options.shard)
        return shard_of(self.prefix + name, count) == number


def list_sources(db: Connection) -> list[Source]:
    return [
        Source(
            number,
            name,
            prefix,
            location_at(os.fsdecode(place)),
            SourceOptions.model_validate_json(options),
        )
        for number, name, prefix, place, options in db.execute("SELECT * FROM sources")
    ]


def source_at(db: Connection, location: Location) -> Source | None:
    return next((each for each in list_sources(db) if each.location == location), None)


def register_source(catalogue: Catalogue, location: Location, options: SourceOptions) -> Source:
    """Find or add the source at `location`, and remember its options."""
    with catalogue.write() as db:
        source = source_at(db, location)
        number = source.id if source else _add(db, location)
        db.execute(
            "UPDATE sources SET options = ? WHERE id = ?", [options.model_dump_json(), number]
        )
        return next(each for each in list_sources(db) if each.id == number)


def move_source(catalogue: Catalogue, name: str, place: str | os.PathLike[str]) -> None:
    if not exists(location := locate(place)):
        raise InputError(f"{location} does not exist, or cannot be read.")
    with catalogue.lock("run", 0, "An index run"), catalogue.write() as db:
        number = _named(db, name)
        if (other := source_at(db, location)) and other.id != number:
            raise InputError(f"{location} is already the source {other.name!r}.")
        db.execute(
            "UPDATE sources SET location = ? WHERE id = ?", [os.fsencode(str(location)), number]
        )


def remove_source(catalogue: Catalogue, name: str) -> int:
    with catalogue.lock("run", 0, "An index run"), writing(catalogue) as writer:
        number = _named(writer.db, name)
        items = integers(writer.db, "SELECT number FROM items WHERE source = ?", number)
        writer.remove(*items.tolist())
        writer.sweep()
        writer.db.execute("DELETE FROM tombstones WHERE source = ?", [number])
        writer.db.execute("DELETE FROM sources WHERE id = ?", [number])
        return len(items)


def _named(db: Connection, name: str) -> int:
    known = dict(db.execute("SELECT name, id FROM sources"))
    if name not in known:
        raise NotFoundError(f"There is no source {name!r}; the sources are: {', '.join(known)}.")
    return known[name]


def _add(db: Connection, location: Location) -> int:
    stem = location.name if is_folder(location) else location.stem
    stem = os.fsencode(stem).decode(errors="replace") or "root"
    names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    name = next(name for name in names if _is_free(db, name))
    prefix = f"{name}/" if scalar(db, "SELECT 1 FROM sources") else ""
    insert = "INSERT INTO sources VALUES (NULL, ?, ?, ?, '{}') RETURNING id"
    return scalar(db, insert, name, prefix, os.fsencode(str(location)))


def _is_free(db: Connection, name: str) -> bool:
    under_name = "SELECT 1 FROM items WHERE id >= ?1 || '/' AND id < ?1 || '0'"  # '0' follows '/'.
    return not scalar(db, f"SELECT 1 FROM sources WHERE name = ?1 UNION ALL {under_name}", name)
