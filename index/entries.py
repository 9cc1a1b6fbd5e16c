"""Turn records into entries that are ready to store: hash, decode and encode what is new."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.corpus.errors import InputError, ModelError
from crosslens.corpus.pictures import make_thumbnail
from crosslens.corpus.records import Metadata, Record, sentence
from crosslens.index.catalogue import Kind
from crosslens.index.contents import Content, Known, content_hash
from crosslens.index.frames import video_contents
from crosslens.models.arrays import Vectors
from crosslens.models.backbone import Backbone

_QUICK_SECONDS = 0.0005
"""For a record. One that waits for a network, or for the encoder, takes longer."""
_QUICK_IN_A_ROW = 64


@dataclass(slots=True)
class Entry:
    record: Record
    contents: list[Content] = field(default_factory=list)
    metadata: Metadata = field(default_factory=dict)
    error: str | None = None
    may_pass: bool = False
    """The error is the system's, and not the content's."""


Progress = Callable[[int, int], None]
"""Called with the records done so far, and the number that need work."""


def no_progress(done: int, total: int) -> None:
    pass


def batches(records: Sequence[Record], size: int) -> Iterator[Sequence[Record]]:
    """A video is a batch by itself, and vectors that need no work come many at once."""
    start = 0
    while start < len(records):
        only_vectors = records[start].vectors and not records[start].read
        ahead = records[start : start + (512 if only_vectors else size)]
        count = next((max(n, 1) for n, record in enumerate(ahead) if record.video), len(ahead))
        yield ahead[:count]
        start += count


class Preparer:
    def __init__(self, backbone: Backbone, known: Known, gps: bool = False) -> None:
        self._backbone, self._known, self._gps = backbone, known, gps

    def stream(self, records: Sequence[Record]) -> Generator[list[Entry], None, None]:
        """Entries in order, in flat memory. While some workers encode, another is decoding."""
        tower = self._backbone.image_tower
        workers, quick_in_a_row = tower.streams + 1, 0
        pending: deque[Future[tuple[list[Entry], bool]]] = deque()
        pool = ThreadPoolExecutor(workers, "crosslens-prepare")

        def take(entries: list[Entry], was_quick: bool) -> list[Entry]:
            nonlocal quick_in_a_row
            quick_in_a_row = quick_in_a_row + len(entries) if was_quick else 0
            return entries

        try:
            for batch in batches(records, max(tower.batch_size, 4)):
                # Over quick records, such as small known files, threads only fight for the GIL.
                is_for_here = quick_in_a_row >= _QUICK_IN_A_ROW or len(batch) == len(records)
                while len(pending) > (0 if is_for_here else 2 * workers):
                    yield take(*pending.popleft().result())
                if is_for_here:
                    yield take(*self._timed(batch))
                else:
                    pending.append(pool.submit(self._timed, batch))
            while pending:
                yield take(*pending.popleft().result())
        finally:
            pool.shutdown(cancel_futures=True)

    def _timed(self, records: Sequence[Record]) -> tuple[list[Entry], bool]:
        started = time.perf_counter()
        entries = self.prepare(records)
        return entries, time.perf_counter() - started < _QUICK_SECONDS * len(records)

    def prepare(self, records: Sequence[Record]) -> list[Entry]:
        """An entry for each record. One that cannot be read has an `error`, and costs no other."""
        contents: dict[bytes, Content] = {}
        entries = [self._entry(record, contents) for record in records]
        towers = {"image": self._backbone.image_tower, "text": self._backbone.text_tower}
        for kind, tower in towers.items():
            new = [each for each in contents.values() if each.kind == kind and each.vector is None]
            inputs = [each.waiting_input for each in new if each.waiting_input is not None]
            if not inputs:
                continue
            # A lone record is most often a put that someone is waiting for.
            is_lone = len(records) == len(inputs) == 1
            vectors = tower.encode_query(inputs[0])[None] if is_lone else tower.encode(inputs)
            for content, vector in zip(new, vectors, strict=True):
                content.vector, content.waiting_input, content.encoded = vector, None, True
        return entries

    def _entry(self, record: Record, contents: dict[bytes, Content]) -> Entry:
        entry = Entry(record)
        try:
            given = record.vectors() if record.vectors else {}
            if record.video:
                entry.contents, entry.metadata = video_contents(record, self._backbone, self._known)
            elif record.read or "image" in given:
                picture, position = self._picture(record, given.get("image"), contents)
                entry.contents.append(picture)
                entry.metadata = picture.facts | position
            for text in record.texts or [""] * ("text" in given):
                if "text" in given or not given:
                    entry.contents.append(self._text(text, given.get("text"), contents))
        except (InputError, OSError) as error:
            return Entry(record, error=sentence(error), may_pass=isinstance(error, OSError))
        entry.metadata |= record.metadata
        return entry

    def _picture(
        self, record: Record, given: NDArray[Any] | None, contents: dict[bytes, Content]
    ) -> tuple[Content, Metadata]:
        if record.hash and not self._gps and (stored := self._known("image", record.hash)):
            return contents.setdefault(stored.hash, stored), {}
        data = record.read() if record.read else b""
        if record.is_sketch:
            return self._sketch(data, contents), {}
        content = self._content("image", data, given, contents)
        if not record.read or (content.thumbnail is not None and not self._gps):
            return contents.setdefault(content.hash, content), {}
        picture = self._backbone.decode(data)
        content.facts, content.thumbnail = picture.facts, make_thumbnail(picture.pixels)
        if content.vector is None:
            content.waiting_input = self._backbone.resize(picture.pixels)
        return contents.setdefault(content.hash, content), picture.position if self._gps else {}

    def _sketch(self, data: bytes, contents: dict[bytes, Content]) -> Content:
        from crosslens.corpus.sketches import VERSION, read_sketch

        content = self._content("image", f"sketch {VERSION} ".encode() + data, None, contents)
        if content.vector is None:
            content.waiting_input = self._backbone.resize(read_sketch(data))
        return contents.setdefault(content.hash, content)

    def _text(
        self, text: str, given: NDArray[Any] | None, contents: dict[bytes, Content]
    ) -> Content:
        content = self._content("text", text.encode(), given, contents)
        content.text = text
        if content.vector is None:
            content.waiting_input = self._backbone.load_tokenizer()(text)[0]
        return contents.setdefault(content.hash, content)

    def _content(
        self, kind: Kind, data: bytes, given: NDArray[Any] | None, contents: dict[bytes, Content]
    ) -> Content:
        key = content_hash(kind, data, given)
        if given is not None:
            return Content(kind, key, vector=self._checked(given))
        return contents.get(key) or self._known(kind, key) or Content(kind, key)

    def _checked(self, vector: NDArray[Any]) -> Vectors:
        if len(vector) != self._backbone.dimension:
            raise ModelError(
                f"The source's vectors have {len(vector)} dimensions, but "
                f"{self._backbone.id.name} makes {self._backbone.dimension}."
            )
        wide = vector.astype(np.float32)
        if not 0 < (length := math.sqrt(np.vdot(wide, wide))) < math.inf:
            raise InputError("Its vector is zero or not finite.")
        return wide / length
