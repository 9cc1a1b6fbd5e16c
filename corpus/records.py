"""What every kind of source yields, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from crosslens.corpus.locations import Location, locate
from crosslens.corpus.shares import parse_share

if TYPE_CHECKING:
    from numpy.typing import NDArray

Metadata = dict[str, Any]


class SourceOptions(BaseModel, frozen=True, extra="forbid"):
    """How to read a source. A collection remembers them from one run to the next."""

    exclude: tuple[str, ...] = ()
    gps: bool = False
    pictures: str | None = None
    """The folder that a table's file names refer to, where that is not the table's own."""
    caption_column: str | None = None
    day_first: bool | None = None
    shard: str | None = None
    """As "I/N": the collection takes only the items that `shard_of` gives to shard I of N."""

    def updated(self, changes: dict[str, Any]) -> "SourceOptions":
        """None keeps an option. Patterns add to the old ones, and `!PATTERN` drops one."""
        changes = {name: value for name, value in changes.items() if value is not None}
        given = changes.get("exclude", ())
        patterns = [*self.exclude, *([given] if isinstance(given, str) else given)]
        kept = [each for each in patterns if each[:1] != "!" and f"!{each}" not in patterns]
        changes["exclude"] = tuple(dict.fromkeys(kept))
        if "pictures" in changes:
            changes["pictures"] = str(locate(changes["pictures"]))
        if "shard" in changes:
            changes["shard"] = "{}/{}".format(*parse_share(changes["shard"]))
        return SourceOptions(**self.model_dump() | changes)


@dataclass(slots=True)
class Record:
    """One item of a source: a picture or a video with its captions, or a lone text."""

    id: str
    stamp: str = ""
    """Cheap to get, and changes whenever the picture or the vectors may have."""
    read: Callable[[], bytes] | None = None
    texts: tuple[str, ...] = ()
    metadata: Metadata = field(default_factory=dict)
    vectors: Callable[[], dict[str, "NDArray[Any]"]] | None = None
    """Vectors that the source already holds, under "image" and "text"."""
    video: Location | None = None
    is_sketch: bool = False
    annotations_unknown: bool = False
    """Its sidecar or table could not be read, so what earlier runs found should stay."""
    size: int | None = None
    """Of its picture or video in bytes, where that is known without reading it."""
    hash: bytes | None = None
    """Of its picture or video, if the run has had to read it already."""


@dataclass
class Findings:
    """What a scan met besides records. Complete once the records have all been read."""

    skipped: dict[str, str] = field(default_factory=dict)
    """Name to reason."""
    unsupported: list[str] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)
    """Files and folders whose items may well still exist."""
    folders: set[str] = field(default_factory=set)

    def cannot_read(self, name: str, reason: str) -> None:
        self.skipped[name] = reason
        self.unreadable.add(name)


def sentence(error: Exception) -> str:
    """An error's reason, without its number or the full path."""
    return (getattr(error, "strerror", None) or str(error)).partition("\n")[0].rstrip(".") + "."


def location_metadata(item_id: str) -> Metadata:
    folder, _, name = item_id.rpartition("/")
    return {"folder": folder, "file_name": name}
