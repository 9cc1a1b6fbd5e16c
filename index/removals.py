"""Which items whose files are gone may be removed, and why the others stay."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from crosslens.corpus.records import Findings

LARGE_SHARE = 0.25
FEW_ITEMS = 2

_UNREADABLE = "their file or folder cannot be read"
_EMPTIED = "their folder has been emptied, or unmounted; --prune removes them"
_TOO_MANY = "they are over a quarter of the source; --prune removes them"


def is_unreadable(name: str, findings: Findings) -> bool:
    return any(path in findings.unreadable for path in (name, *_folders_of(name)))


def sort_missing(
    missing: Collection[str], present: Iterable[str], known: int, findings: Findings, prune: bool
) -> tuple[list[str], dict[str, int]]:
    """Split names that a source no longer has: those to remove, and a count of the rest by reason.

    `known` is how many items the source had before this run.
    """
    if not missing:
        return [], {}
    here, gone = (
        Counter(chain.from_iterable(map(_folders_of, names))) for names in (present, missing)
    )
    removable: list[str] = []
    kept: Counter[str] = Counter()
    for name in missing:
        folder = next((each for each in _folders_of(name) if each in findings.folders), None)
        if is_unreadable(name, findings):
            kept[_UNREADABLE] += 1
        # Not only when wholly empty: a stray file often lands in an unmounted share's folder.
        elif folder and gone[folder] > 9 * here[folder] and not prune:
            kept[_EMPTIED] += 1
        else:
            removable.append(name)
    if len(removable) > max(FEW_ITEMS, LARGE_SHARE * known) and not prune:
        return [], {**kept, _TOO_MANY: len(removable)}
    return removable, dict(kept)


def _folders_of(name: str) -> Iterator[str]:
    """Innermost first, without the root."""
    while name := name.rpartition("/")[0]:
        yield name
