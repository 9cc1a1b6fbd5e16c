"""Commands that look after a collection."""

from argparse import Namespace

from crosslens.cli.output import counted, show
from crosslens.index.collection import Collection


def backup(options: Namespace) -> None:
    with Collection(options.collection) as collection:
        collection.backup(options.destination)
    show(f"Backed up to {options.destination}.")


def split(options: Namespace) -> None:
    with Collection(options.collection) as collection:
        collection.split(options.destination, options.shards)
    show(f"Wrote {counted(options.shards, 'shard')} to {options.destination}.")


def compact(options: Namespace) -> None:
    with Collection(options.collection) as collection:
        show(f"Reclaimed {collection.compact() / 1e6:,.1f} MB.")


def move_source(options: Namespace) -> None:
    with Collection(options.collection) as collection:
        collection.move_source(options.name, options.location)
    show(f"{options.name} is now read from {options.location}.")


def remove_source(options: Namespace) -> None:
    with Collection(options.collection) as collection:
        show(f"Removed {counted(collection.remove_source(options.name), 'item')}.")
