"""Check, before anything is encoded, that data can train a method; and say what it lacks if not."""

import os
from collections.abc import Iterable, Mapping, Set

from crosslens.corpus.errors import InputError
from crosslens.models.arrays import Modality

_FEWEST_CLASSES = 3
_FEWEST_CAPTIONED = 24
_HOW_TO_ADD = {
    "sketch": "sketches (in sketch/CLASS/ beside photo/CLASS/)",
    "text": "captions (in sidecars or a captions.tsv)",
}


def trainable_modalities(
    classes: Mapping[Modality, Set[str]], wanted: tuple[Modality, ...]
) -> list[Modality]:
    """`classes` has the class names found for each modality, with "" for examples without one."""
    others = [each for each in wanted or classes if each != "image" and (wanted or classes[each])]
    if lacking := [each for each in others if not classes[each]]:
        raise InputError(f"The data has no {_HOW_TO_ADD[lacking[0]]}.")
    if not others:
        raise InputError(f"LCALE needs photos with {' or '.join(_HOW_TO_ADD.values())}.")
    photos = classes["image"] - {""}
    if len(photos) < _FEWEST_CLASSES:
        raise InputError(
            f"LCALE needs photos of at least {_FEWEST_CLASSES} classes, as folders or in a label "
            f"column, and found {_listed(photos) or 'none'}."
        )
    if "sketch" in others and (strays := classes["sketch"] - photos):
        unsketched = photos - classes["sketch"]
        hint = f"; these have photos but no sketches: {_listed(unsketched)}" if unsketched else ""
        raise InputError(f"These classes have sketches but no photos: {_listed(strays)}{hint}.")
    for each in others:
        if len(found := classes[each] - {""}) < _FEWEST_CLASSES:
            raise InputError(
                f"LCALE needs {_HOW_TO_ADD[each]} for at least {_FEWEST_CLASSES} classes, "
                f"and found {_listed(found) or 'none'}."
            )
    return ["image", *others]


def process_count() -> int:
    """How many `torchrun` started."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def check_one_process(what: str) -> None:
    if process_count() > 1:
        raise InputError(f"{what} runs in one process; start it without torchrun.")


def check_captioned(count: int) -> None:
    if count < _FEWEST_CAPTIONED:
        raise InputError(
            f"SRCL needs at least {_FEWEST_CAPTIONED} different pictures with "
            f"{_HOW_TO_ADD['text']}, and found {count}."
        )


def _listed(names: Iterable[str]) -> str:
    ordered = [repr(name) if name else "(no class)" for name in sorted(names)]
    return ", ".join(ordered[:8]) + (f" and {len(ordered) - 8} more" if len(ordered) > 8 else "")
