"""List a folder's files, leaving out what no one means to index."""

import fnmatch
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from crosslens.corpus.errors import InputError
from crosslens.corpus.locations import Location, location_at
from crosslens.corpus.object_store import SCHEME, Listed, ObjectPath
from crosslens.corpus.records import Findings, sentence

Matcher = Callable[[str], object]

COLLECTION_MARKER = "catalogue.sqlite"
MAX_FILE_BYTES = 1 << 30

PICTURE_EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "apng", "webp", "gif"}
    | {"tif", "tiff", "bmp", "avif", "heic", "heif", "hif"}
)

_LITTER = (
    ".*",
    "#recycle",
    "#snapshot",
    "@eaDir",
    "@Recycle",
    "@Recently-Snapshot",
    "$RECYCLE.BIN",
    "__MACOSX",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
)


class File(NamedTuple):
    name: str
    """The path from the source's root, with forward slashes."""
    path: str
    stamp: str
    size: int
    extension: str

    @property
    def location(self) -> Location:
        return location_at(self.path)

    def open(self) -> BinaryIO:
        location = self.location
        return location.open("rb") if isinstance(location, Path) else location.reader(self.size)

    def read(self) -> bytes:
        _check_size(self.size)
        if self.path.startswith(SCHEME):
            return self.location.read_bytes()
        with io.FileIO(self.path) as file:  # For a small file, a Path costs more than the reading.
            return file.readall()

    def read_part(self, offset: int, size: int) -> bytes:
        _check_size(size)
        if isinstance(location := self.location, ObjectPath):  # Without reading ahead.
            return location.read_bytes(offset, offset + size) if size else b""
        with location.open("rb") as opened:
            opened.seek(offset)
            return opened.read(size)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError("The file is larger than 1 GiB.")


def extension_of(name: str) -> str:
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""


def file_at(location: Location, name: str) -> File:
    if isinstance(location, ObjectPath):
        return _stored(name, str(location), location.described())
    return _local(name, str(location), location.stat())


def walk(root: Location, exclude: Sequence[str], findings: Findings) -> Iterator[File]:
    """Every regular file under `root`, in name order. Links never lead out of it."""
    is_litter = _matcher(_LITTER)
    is_excluded = _matcher([pattern.removeprefix("./").strip("/") for pattern in exclude])

    def is_left_out(name: str) -> object:
        last = name.rpartition("/")[2]
        return is_litter(last) or (exclude and (is_excluded(last) or is_excluded(name)))

    if isinstance(root, ObjectPath):
        return _walk_objects(root, is_left_out, findings)
    return _walk_disk(root, is_left_out, is_excluded, findings)


def _walk_objects(root: ObjectPath, is_left_out: Matcher, findings: Findings) -> Iterator[File]:
    """One listing, put in the order of a walk on disk."""
    folders: dict[tuple[str, ...], dict[str, Listed]] = defaultdict(dict)
    for listed in root.listing():
        *folder, last = listed.name.split("/")
        folders[tuple(folder)][last] = listed
    for parts, objects in sorted(folders.items()):
        above = [parts[:depth] for depth in range(1, len(parts) + 1)]
        names = list(map("/".join, above))
        if any(COLLECTION_MARKER in folders.get(each, ()) for each in above) or any(
            map(is_left_out, names)
        ):
            continue
        findings.folders.update(["", *names])
        for last, listed in sorted(objects.items()):
            if last and not is_left_out(listed.name):  # Consoles mark a folder with "name/".
                yield _stored(listed.name, str(root / listed.name), listed)


def _walk_disk(
    root: Path, is_left_out: Matcher, is_excluded: Matcher, findings: Findings
) -> Iterator[File]:
    pending = [("", str(root))]
    while pending:
        prefix, folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            findings.cannot_read(prefix.rstrip("/"), sentence(error))
            continue
        if prefix and any(entry.name == COLLECTION_MARKER for entry in entries):
            continue
        findings.folders.add(prefix.rstrip("/"))
        folders = []
        for entry in entries:
            name = prefix + entry.name
            if is_left_out(name):
                continue
            if not name.isascii() and name != (printable := _printable(name)):
                findings.skipped[printable] = "The name is not valid UTF-8."
                continue
            try:
                if entry.is_symlink() and (reason := _why_not_followed(entry, root, is_excluded)):
                    findings.skipped[name] = reason
                elif entry.is_dir():
                    folders.append((name + "/", entry.path))
                elif entry.is_file():
                    yield _local(name, entry.path, entry.stat())
            except OSError as error:
                findings.cannot_read(name, sentence(error))
        pending.extend(reversed(folders))


def _local(name: str, path: str, status: os.stat_result) -> File:
    # The change time catches a replacement that keeps size and modification time, as `cp -p` can.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return File(name, path, stamp, status.st_size, extension_of(name))


def _stored(name: str, path: str, listed: Listed) -> File:
    return File(name, path, f"{listed.size}:{listed.etag}", listed.size, extension_of(name))


def _matcher(patterns: Sequence[str]) -> Matcher:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE).match


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _why_not_followed(link: os.DirEntry[str], root: Path, is_excluded: Matcher) -> str | None:
    target = Path(os.path.realpath(link.path, strict=True))
    if not target.is_relative_to(root):
        return "The link leaves the source."
    if link.is_dir():
        return "The link repeats a folder of the source."
    inside = target.relative_to(root)
    if any(
        is_excluded(each.name) or is_excluded(str(each)) for each in (inside, *inside.parents[:-1])
    ):
        return "The link leads to an excluded file."
    return None
