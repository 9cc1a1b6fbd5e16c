"""List a folder's files, leaving out what no one means to index."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crosslens.corpus.errors import InputError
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

    @property
    def extension(self) -> str:
        return extension_of(self.name)

    def read(self) -> bytes:
        path = Path(self.path)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("The file is larger than 1 GiB.")
        return path.read_bytes()


def extension_of(name: str) -> str:
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return extension.lower() if dot else ""


def file_at(path: Path, name: str) -> File:
    return File(name, str(path), _stamp(path.stat()))


def walk(root: Path, exclude: Sequence[str], findings: Findings) -> Iterator[File]:
    """Every regular file under `root`, in name order. Links never lead out of it."""
    is_litter = _matcher(_LITTER)
    is_excluded = _matcher([pattern.removeprefix("./").strip("/") for pattern in exclude])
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
            if is_litter(entry.name) or (
                exclude and (is_excluded(entry.name) or is_excluded(name))
            ):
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
                    yield File(name, entry.path, _stamp(entry.stat()))
            except OSError as error:
                findings.cannot_read(name, sentence(error))
        pending.extend(reversed(folders))


def _stamp(status: os.stat_result) -> str:
    # The change time catches a replacement that keeps size and modification time, as `cp -p` can.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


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
