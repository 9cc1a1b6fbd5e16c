"""Which items whose files are gone may be removed, and why the others stay."""

from collections.abc import Collection, Iterable, Iterator

from crosslens.corpus.records import Findings

LARGE_SHARE = 0.25
FEW_ITEMS = 2

_UNREADABLE = "their file or folder cannot be read"
_EMPTIED = "their folder is empty, and may be unmounted; --prune removes them"
_TOO_MANY = "they are over a quarter of the source; --prune removes them"


def is_unreadable(name: str, findings: Findings) -> bool:
    return any(path in findings.unreadable for path in (name, *_folders_of(name)))


def sort_missing(
    missing: Collection[str], present: Iterable[str], known: int, findings: Findings, prune: bool
) -> tuple[list[str], dict[str, int]]:
    """Split names that a source no longer has: those to remove, and a count of the rest by reason.

    `known` is how many items the source had before this run.
    """
    occupied = {folder for name in present for folder in _folders_of(name)} if missing else set()
    removable: list[str] = []
    kept: dict[str, int] = {}
    for name in missing:
        remaining = next((each for each in _folders_of(name) if each in findings.folders), None)
        if is_unreadable(name, findings):
            kept[_UNREADABLE] = kept.get(_UNREADABLE, 0) + 1
        elif remaining and remaining not in occupied and not prune:
            kept[_EMPTIED] = kept.get(_EMPTIED, 0) + 1
        else:
            removable.append(name)
    if len(removable) > max(FEW_ITEMS, LARGE_SHARE * known) and not prune:
        return [], kept | {_TOO_MANY: len(removable)}
    return removable, kept


def _folders_of(name: str) -> Iterator[str]:
    """Innermost first, without the root."""
    while name := name.rpartition("/")[0]:
        yield name
