"""A folder of pictures and videos, with captions from sidecars and metadata from tables."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from crosslens.corpus.delimited import NotATableError
from crosslens.corpus.errors import InputError
from crosslens.corpus.locations import read_each
from crosslens.corpus.object_store import SCHEME
from crosslens.corpus.records import Findings, Record, SourceOptions, location_metadata, sentence
from crosslens.corpus.tables import Row, is_table, read_table, read_text
from crosslens.corpus.video_limits import VIDEO_EXTENSIONS
from crosslens.corpus.walk import PICTURE_EXTENSIONS, File

_EXTENSIONS = PICTURE_EXTENSIONS | VIDEO_EXTENSIONS


def folder_records(files: list[File], options: SourceOptions, findings: Findings) -> list[Record]:
    """Every picture, with what the folder's own tables and sidecars say about it."""
    pictures = _Pictures(files)
    used = set(pictures.records)
    for table in filter(is_table, files):
        if table.extension == "txt" and pictures.by_stem.get(_stem(table.name)):
            continue  # caption.txt beside caption.jpg is a sidecar.
        try:
            pictures.annotate(table, read_table(table, options), findings)
            used.add(table.name)
        except NotATableError:
            continue
        except InputError as error:
            if not (folder := posixpath.dirname(table.name)):
                raise  # The source's own table is worth mending before hours of encoding.
            findings.skipped[table.name] = str(error)
            used.add(table.name)
            pictures.mark_unknown(folder)
    sidecars = [file for file in files if file.extension == "txt" and pictures.owners_of(file)]
    used.update(sidecar.name for sidecar in sidecars)
    _read_sidecars(sidecars, pictures, findings)
    findings.unsupported += [file.name for file in files if file.name not in used]
    return list(pictures.records.values())


def listed_records(
    table: File, rows: list[Row], files: list[File], findings: Findings
) -> list[Record]:
    """Only the pictures that one table names."""
    pictures = _Pictures(files)
    return [pictures.records[name] for name in sorted(pictures.annotate(table, rows, findings))]


def lines_of(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def _read_sidecars(sidecars: list[File], pictures: "_Pictures", findings: Findings) -> None:
    def read(sidecar: File) -> tuple[str, ...] | None:
        try:
            return lines_of(read_text(sidecar))
        except (OSError, InputError) as error:
            findings.cannot_read(sidecar.name, sentence(error))
            return None

    read_all = read_each(read, sidecars, sidecars[0].location) if sidecars else ()
    for sidecar, captions in zip(sidecars, read_all, strict=True):
        for record in pictures.owners_of(sidecar):
            record.texts += captions or ()
            record.annotations_unknown |= captions is None


def _record(file: File) -> Record:
    metadata = location_metadata(file.name)
    if file.extension in VIDEO_EXTENSIONS:
        return Record(file.name, file.stamp, metadata=metadata, video=file.location, size=file.size)
    return Record(file.name, file.stamp, file.read, metadata=metadata, size=file.size)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


class _Pictures:
    """Names in tables are matched against the walk's files, so they cannot reach any others."""

    def __init__(self, files: list[File]) -> None:
        self.records = {file.name: _record(file) for file in files if file.extension in _EXTENSIONS}

    @cached_property
    def by_stem(self) -> dict[str, list[Record]]:
        return self._grouped(_stem)

    @cached_property
    def _by_folded_path(self) -> dict[str, list[Record]]:
        return self._grouped(_folded)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[Record]]:
        return self._grouped(lambda name: _folded(posixpath.basename(name)))

    @cached_property
    def _folders(self) -> set[str]:
        return {name.rpartition("/")[0] for name in self.records}

    def _grouped(self, key: Callable[[str], str]) -> dict[str, list[Record]]:
        groups = defaultdict(list)
        for name, record in self.records.items():
            groups[key(name)].append(record)
        return dict(groups)

    def owners_of(self, sidecar: File) -> list[Record]:
        """`x.jpg.txt` belongs to `x.jpg`, and `x.txt` to every picture named `x`."""
        stem = _stem(sidecar.name)
        return [self.records[stem]] if stem in self.records else self.by_stem.get(stem, [])

    def annotate(self, table: File, rows: list[Row], findings: Findings) -> set[str]:
        """Add the rows to their pictures, and return those pictures' names."""
        pairs = [(name, row) for row in rows for name in row.files]
        if rows and not pairs:
            raise InputError(f"{table.name} has no file_name column.")
        texts: dict[str, list[str]] = defaultdict(list)
        stays_here = self._has_own_pictures(table, (name for name, _ in pairs))
        for written, row in pairs:
            matches = self._find(written, table, stays_here)
            if len(matches) == 1:
                texts[matches[0].id] += row.texts
                matches[0].metadata.update(row.metadata)
            else:
                problem = "several pictures match" if matches else "there is no such picture"
                if stays_here and not matches and "/" not in written:
                    problem += " in that table's folder"
                findings.skipped[written] = f"{table.name} names it, but {problem}."
        for name, captions in texts.items():
            self.records[name].texts += tuple(captions)
        return set(texts)

    def mark_unknown(self, folder: str) -> None:
        """A table in `folder` failed. Without pictures of its own, it may describe any."""
        own = [each for name, each in self.records.items() if name.startswith(f"{folder}/")]
        for record in own or self.records.values():
            record.annotations_unknown = True

    def _has_own_pictures(self, table: File, names: Iterable[str]) -> bool:
        """If so, a bare name never means another folder's. A logo at the top does not count."""
        if own := posixpath.dirname(table.name):
            return own in self._folders
        bare = (name for name in names if "/" not in name)
        return "" in self._folders and any(_folded(name) in self._by_folded_path for name in bare)

    def _find(self, written: str, table: File, stays_here: bool) -> list[Record]:
        name = written.replace("\\", "/")
        own = posixpath.dirname(table.name)
        if name.startswith(("/", SCHEME)):
            root = posixpath.normpath(table.path).removesuffix(table.name)
            paths = [posixpath.normpath(name).removeprefix(root)]
        else:
            folders = [own] if stays_here and "/" not in name else [own, ""]
            paths = [posixpath.normpath(posixpath.join(folder, name)) for folder in folders]
        for path in paths:
            if path in self.records:
                return [self.records[path]]
            if matches := self._by_folded_path.get(_folded(path)):
                return matches
        # COCO and Flickr give bare names, and keep the pictures in a folder of their own.
        return [] if stays_here else self._by_folded_name.get(_folded(name), [])
