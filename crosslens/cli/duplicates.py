"""`crosslens duplicates`."""

from argparse import Namespace

from crosslens.cli.output import counted, show
from crosslens.cli.progress import progress_bar
from crosslens.index.collection import Collection
from crosslens.index.duplicates import Stretch


def duplicates(options: Namespace) -> None:
    with Collection(options.collection) as collection, progress_bar("items") as progress:
        found = collection.duplicates(progress=progress)
    if options.json:
        return print(found.model_dump_json())
    for pictures in found.pictures:
        _show_group("picture", pictures.ids)
    for videos in found.videos:
        _show_group("video", videos.ids)
        for overlap in videos.overlaps:
            show(f"    {_described(overlap.first)} = {_described(overlap.second)}")
    show(
        f"{counted(len(found.pictures), 'group')} of pictures and "
        f"{counted(len(found.videos), 'group')} of videos. Nothing was deleted."
    )
    if found.not_compared:
        show(f"{counted(found.not_compared, 'picture')} with no stored pixels went unchecked.")


def _show_group(noun: str, ids: list[str]) -> None:
    show(f"{counted(len(ids), noun)}:")
    for each in ids:
        show(f"  {each}")


def _described(stretch: Stretch) -> str:
    return f"{stretch.id} {stretch.start:.1f}-{stretch.end:.1f} s"
