"""`crosslens info`. It reads the catalogue alone, and so waits for neither NumPy nor FAISS."""

from argparse import Namespace
from contextlib import closing

from crosslens.cli.output import counted, show
from crosslens.index.catalogue import Catalogue
from crosslens.index.index_descriptions import IndexDescription
from crosslens.index.reports import describe


def info(options: Namespace) -> None:
    with closing(Catalogue(options.collection.expanduser())) as catalogue:
        about = describe(catalogue)
    if options.json:
        return print(about.model_dump_json())
    contents = f"{counted(about.pictures, 'picture')} and {counted(about.texts, 'text')}"
    if about.videos:
        contents = f"{counted(about.videos, 'video')}, {contents}"
    show(f"{about.name}: {counted(about.items, 'item')}, with {contents}")
    show(f"Model: {about.model}, revision {about.model.backbone.revision or 'none'}")
    if about.can_roll_back:
        show("`crosslens rollback` would bring back the model before it.")
    show(f"Format version: {about.format_version}")
    for kind, index in about.indexes.items():
        show(f"Index of {kind}s: {_described(index)}")
    for source in about.sources:
        show(f"Source {source.name}: {source.location}")
    show(f"Fields: {', '.join(about.fields) or 'none'}")
    if run := about.last_run:
        show(
            f"Last run: {run.source} at {run.finished}, {counted(len(run.skipped), 'file')} skipped"
        )


def _described(index: IndexDescription) -> str:
    if index.method == "exact":
        return f"exact ({index.factory}), recall 1"
    recall = ", ".join(f"{kind} {value:.3f}" for kind, value in index.recall.items())
    return (
        f"{index.factory}, {index.lists_searched} lists searched, {index.rescored} rescored; "
        f"recall@10 by kind of query: {recall} (target {index.recall_target})"
    )
