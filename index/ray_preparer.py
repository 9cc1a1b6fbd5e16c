"""Prepare records on Ray Data. Workers only read and encode; the driver alone stores.

So a batch that is done twice, after a worker has died, still reaches the collection once.
"""

import logging
import pickle
import warnings
from collections import OrderedDict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from crosslens.corpus.errors import CrosslensError
from crosslens.corpus.records import Record
from crosslens.index.catalogue import Catalogue, Kind
from crosslens.index.contents import Content, hash_prefixes, is_among, stored_contents
from crosslens.index.entries import Entry, Preparer, batches
from crosslens.models.backbone import Backbone, load_backbone
from crosslens.models.devices import wants_cpu
from crosslens.models.identity import BackboneId
from crosslens.models.settings import Settings, load_settings

log = logging.getLogger(__name__)

_RECORDS_A_JOB = 400_000
_BATCHES_A_WORKER = 32
"""At least, so that the last to finish keeps the others waiting for little."""
_TRIES = 4
_RECENT_CONTENTS = 2000
_STORED = np.zeros(0, np.float32)
"""A worker's vector for content that the collection seems to hold."""


class RayPreparer:
    """Use it while connected to a cluster."""

    def __init__(
        self, catalogue: Catalogue, backbone: Backbone, settings: Settings, gps: bool
    ) -> None:
        self._catalogue = catalogue
        self._known = stored_contents(catalogue, backbone)
        self._here = Preparer(backbone, self._known, gps)
        self._backbone, self._settings, self._gps = backbone.id, settings, gps
        self._has_warned = False

    def stream(self, records: Sequence[Record]) -> Generator[list[Entry], None, None]:
        """Entries in order. Each job is sized to the cluster as it then is."""
        from ray.exceptions import RayError

        done = failures = 0
        while done < len(records):
            try:
                with closing(self._job(records[done : done + _RECORDS_A_JOB])) as job:
                    for entries in job:
                        done, failures = done + len(entries), 0
                        yield entries
            except RayError as error:
                if (failures := failures + 1) == _TRIES:
                    raise CrosslensError(
                        f"Ray's workers failed {_TRIES} times at or soon after "
                        f"{records[done].id}: {str(error).strip().splitlines()[-1]}"
                    ) from None
                log.warning("A Ray worker was lost; going on from %s.", records[done].id)

    def _job(self, records: Sequence[Record]) -> Generator[list[Entry], None, None]:
        import ray

        count, cpus, gpus = _workers(self._settings)
        size = min(len(records) // (count * _BATCHES_A_WORKER), 1024 if gpus else 64)
        parts = list(batches(records, max(size - size % 8, 8)))
        rows = [{"pickle": pickle.dumps(part)} for part in parts]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        _configure(dataset.context)
        prefixes = ray.put(hash_prefixes(self._catalogue))
        # The other settings, such as the cache folder, are each node's own.
        device = "cuda" if gpus else "cpu"
        settings = {"runtime": self._settings.runtime, "device": device, "threads": cpus}
        # Ray would hold a lost node's batches until it is replaced. `stream` starts a new job.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            prepared = dataset.map_batches(
                PrepareWorker,
                fn_constructor_args=[self._backbone, settings, self._gps, [prefixes]],
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=min(count, len(rows))),
                num_cpus=cpus,
                num_gpus=gpus,
                max_restarts=0,
            )
        with closing(iter(prepared.iter_rows())) as answers:
            for part, answer in zip(parts, answers, strict=True):
                if isinstance(entries := pickle.loads(answer["pickle"]), CrosslensError):
                    raise type(entries)(f"On a Ray worker: {entries}")
                yield [self._whole(*pair) for pair in zip(part, entries, strict=True)]

    def _whole(self, record: Record, entry: Entry) -> Entry:
        """With what the collection holds already. What a worker could not do is done here."""
        entry.record = record
        if entry.may_pass:
            [own] = self._here.prepare([record])
            if not own.error and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "A Ray worker cannot read %s, so this machine encodes such files: %s",
                    record.id,
                    entry.error,
                )
            return own
        for position, content in enumerate(entry.contents):
            if content.vector is not None and not content.vector.size:
                if not (stored := self._known(content.kind, content.hash)):
                    return self._here.prepare([record])[0]
                entry.contents[position] = replace(stored, text=content.text, time=content.time)
                if content.kind == "image":
                    entry.metadata = stored.facts | entry.metadata
        return entry


class PrepareWorker:
    """A Ray actor. It has no catalogue: only the start of each hash that the collection holds."""

    def __init__(
        self, backbone: BackboneId, settings: dict[str, Any], gps: bool, prefixes: list[Any]
    ) -> None:
        import ray

        self._backbone, self._settings, self._gps = backbone, settings, gps
        [self._prefixes] = ray.get(prefixes)  # The workers of a node share one copy.
        self._recent: OrderedDict[bytes, Content] = OrderedDict()

    def __call__(self, rows: Any) -> dict[str, list[bytes]]:
        parts = map(pickle.loads, rows["pickle"].to_pylist())
        return {"pickle": [pickle.dumps(self._answer(part)) for part in parts]}

    def _answer(self, records: Sequence[Record]) -> list[Entry] | CrosslensError:
        try:
            return list(self._entries(records))
        except CrosslensError as error:
            return error

    def _entries(self, records: Sequence[Record]) -> Iterator[Entry]:
        for entries in self._preparer.stream(records):
            for entry in entries:
                for content in entry.contents:
                    if content.encoded and content.kind != "video":
                        self._recent[content.hash] = content
                while len(self._recent) > _RECENT_CONTENTS:
                    self._recent.popitem(last=False)
                entry.record = Record("")  # The driver has it.
                yield entry

    @cached_property
    def _preparer(self) -> Preparer:
        backbone = load_backbone(self._backbone, load_settings(**self._settings))
        return Preparer(backbone, self._known, self._gps)

    def _known(self, kind: Kind, key: bytes) -> Content | None:
        if is_among(self._prefixes, key):
            return Content(kind, key, thumbnail=b"", vector=_STORED)
        recent = self._recent.get(key)
        return recent and replace(recent, encoded=False)


def _workers(settings: Settings) -> tuple[int, int, int]:
    """How many, and the CPUs and GPUs of each: one a GPU if there are any, or else one a CPU."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not wants_cpu(settings) and (with_gpus := [node for node in nodes if node.get("GPU")]):
        cpus = min(node.get("CPU", 0) // node["GPU"] for node in with_gpus)
        return int(sum(node["GPU"] for node in with_gpus)), max(int(cpus), 1), 1
    return max(sum(int(node.get("CPU", 0)) for node in nodes), 1), 1, 0


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.execution_no_progress_timeout_s = -1  # A long video, or a busy cluster.
    context.enable_progress_bars = context.print_on_execution_start = False
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":  # Ray's log files still get everything.
            handler.setLevel(logging.CRITICAL)
