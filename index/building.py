"""Choose, build and extend the FAISS index of a shelf, from stored vectors alone."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import faiss
import numpy as np
from numpy.typing import NDArray

from crosslens.index.catalogue import Kind
from crosslens.index.index_descriptions import IndexDescription
from crosslens.index.index_files import DamagedIndexError, LoadedIndex, read_index, write_index
from crosslens.index.shelves import EXACT_LIMIT, Shelf
from crosslens.index.tuning import tune
from crosslens.index.vectors import Integers, VectorFile
from crosslens.models.arrays import Vectors

Probes = Callable[[], dict[str, Vectors]]

MAX_UNINDEXED = 2000
RETUNE_SHARE = 0.25
_TRAINING_VECTORS_A_LIST = 40


def is_stale(shelf: Shelf, recall_target: float, tolerance: int = MAX_UNINDEXED) -> bool:
    """`tolerance` is how many changes a small, quickly rebuilt index may lag behind."""
    description = shelf.description
    if description and (not shelf.index or _needs_tuning(shelf, recall_target)):
        return True
    added = len(shelf.parts) - shelf.indexed
    if shelf.indexed > EXACT_LIMIT:
        return added > MAX_UNINDEXED
    return added + len(shelf.parts) - shelf.everything.count > tolerance


def _needs_tuning(shelf: Shelf, recall_target: float) -> bool:
    description = shelf.description
    if not description or description.tuned_at <= EXACT_LIMIT:
        return False
    churn = len(shelf.parts) - description.tuned_at + len(shelf.parts) - shelf.everything.count
    return description.recall_target != recall_target or churn > RETUNE_SHARE * description.tuned_at


def update_index(
    folder: Path,
    kind: Kind,
    shelf: Shelf,
    probes: Probes,
    recall_target: float,
    extras: dict[str, Vectors],
) -> IndexDescription:
    """Write a new index file for the shelf, with `extras` beside it. The catalogue is not told."""
    old = shelf.description
    extended = None
    if old and shelf.indexed > EXACT_LIMIT and not _needs_tuning(shelf, recall_target):
        with suppress(DamagedIndexError, FileNotFoundError):  # Since the shelf was loaded.
            extended = _extended(folder, old, shelf)
    description, index = extended or _built(shelf, probes, recall_target)
    index.arrays.update(extras)
    update = {"file": f"index-{kind}-{uuid4().hex[:8]}", "last_part": shelf.last_part}
    return write_index(folder, description.model_copy(update=update), index)


def _built(
    shelf: Shelf, probes: Probes, recall_target: float
) -> tuple[IndexDescription, LoadedIndex]:
    arrays = {name: getattr(shelf, name)[shelf.alive] for name in ("parts", "rows", "items")}
    rows = arrays["rows"]
    common = {
        "vectors": len(rows),
        "tuned_at": len(rows),
        "recall_target": recall_target,
        "last_removal": shelf.last_removal,
    }
    if len(rows) > EXACT_LIMIT and recall_target < 1:
        factory, index, centre = _trained(shelf.vectors, rows)
        lists = _add_to_lists(index, shelf.vectors, rows, centre)
        if tuning := tune(index, shelf.vectors, rows, probes(), recall_target):
            description = IndexDescription(method="ivf", factory=factory, **vars(tuning), **common)
            return description, LoadedIndex(index, arrays | {"lists": lists, "centre": centre})
    index = faiss.index_factory(shelf.vectors.dimension, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    _add_exact(index, shelf.vectors, rows)
    return IndexDescription(method="exact", factory="SQfp16", **common), LoadedIndex(index, arrays)


def _extended(
    folder: Path, old: IndexDescription, shelf: Shelf
) -> tuple[IndexDescription, LoadedIndex]:
    copy = read_index(folder, old)  # The shelf's own is being searched.
    arrays = copy.arrays | {name: getattr(shelf, name) for name in ("parts", "rows", "items")}
    rows = shelf.rows[shelf.indexed :]
    if old.method == "ivf":
        lists = _add_to_lists(copy.faiss_index, shelf.vectors, rows, arrays["centre"])
        arrays["lists"] = np.concatenate([arrays["lists"], lists])
    else:
        _add_exact(copy.faiss_index, shelf.vectors, rows)
    description = old.model_copy(update={"vectors": len(shelf.parts)})
    return description, LoadedIndex(copy.faiss_index, arrays)


def _trained(vectors: VectorFile, rows: Integers) -> tuple[str, Any, Vectors]:
    """Inverted lists of 4-bit codes, two dimensions a code, over centred vectors.

    Centring shifts all of a query's scores alike, and lets the lists follow what differs.
    """
    lists = min(int(4 * np.sqrt(len(rows))), len(rows) // _TRAINING_VECTORS_A_LIST, (1 << 16) - 1)
    codes = vectors.dimension if vectors.dimension % 2 else vectors.dimension // 2
    factory = f"IVF{lists},PQ{codes}x4fsr"
    index = faiss.index_factory(vectors.dimension, factory, faiss.METRIC_INNER_PRODUCT)
    chosen = np.random.default_rng(0).choice(rows, lists * _TRAINING_VECTORS_A_LIST, replace=False)
    sample = vectors.read(np.sort(chosen))
    centre = sample.mean(axis=0)
    sample -= centre
    index.train(sample)
    return factory, index, centre


def _add_exact(index: Any, vectors: VectorFile, rows: Integers) -> None:
    for block in vectors.stored_blocks(rows):  # These are SQfp16's codes already.
        index.add_sa_codes(block.view(np.uint8))


def _add_to_lists(
    index: Any, vectors: VectorFile, rows: Integers, centre: Vectors
) -> NDArray[np.uint16]:
    """Add the rows, and return the list that each went into."""
    first = index.ntotal
    for block in vectors.blocks(rows, 32_768):
        block -= centre
        index.add(block)
    lists = np.empty(index.ntotal, np.uint16)
    for number in range(index.nlist):
        if size := index.invlists.list_size(number):
            lists[faiss.rev_swig_ptr(index.invlists.get_ids(number), size)] = number
    return lists[first:]
