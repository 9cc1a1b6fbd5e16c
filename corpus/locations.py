"""Where a source or a file is: on disk, or in an object store."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from crosslens.corpus.errors import InputError
from crosslens.corpus.object_store import REQUESTS_AT_ONCE, SCHEME, ObjectPath

Location = Path | ObjectPath
Given = TypeVar("Given")
Read = TypeVar("Read")

_ADDRESS = re.compile(r"s3://([\w.-]+(?:/[^?]*)?)", re.IGNORECASE)


def locate(given: str | os.PathLike[str]) -> Location:
    """What a user wrote, in the one form that a collection remembers."""
    if not os.fspath(given).lower().startswith(SCHEME):
        return Path(given).expanduser().resolve()
    if not (match := _ADDRESS.fullmatch(os.fspath(given))):  # Not quoted: it may hold a secret.
        raise InputError("An S3 address is s3://BUCKET/PREFIX; credentials go in the environment.")
    return ObjectPath(match[1].rstrip("/"))


def location_at(remembered: str) -> Location:
    """The reverse of `str(location)`. It touches neither disk nor network."""
    if remembered.startswith(SCHEME):
        return ObjectPath(remembered.removeprefix(SCHEME))
    return Path(remembered)


@contextmanager
def on_disk(location: Location) -> Iterator[Path]:
    """The file itself, or a temporary copy of an object, for readers that go over it often."""
    if isinstance(location, Path):
        yield location
        return
    with NamedTemporaryFile(prefix="crosslens-") as copy:
        with location.reader(location.described().size) as original:
            shutil.copyfileobj(original, copy)
        copy.flush()
        yield Path(copy.name)


def read_each(
    read: Callable[[Given], Read], inputs: Sequence[Given], where: Location
) -> Iterator[Read]:
    """As `map`, but with an object store's requests side by side, as each is mostly waiting."""
    if isinstance(where, Path):
        yield from map(read, inputs)
        return
    at_once = 64 * REQUESTS_AT_ONCE
    with ThreadPoolExecutor(REQUESTS_AT_ONCE, "crosslens-read") as pool:
        for start in range(0, len(inputs), at_once):
            yield from pool.map(read, inputs[start : start + at_once])
