"""`crosslens index`."""

from argparse import Namespace
from typing import Any

from crosslens.cli.output import counted, progress_bar, show
from crosslens.corpus.errors import InputError
from crosslens.corpus.records import SourceOptions
from crosslens.index.collection import open_for_indexing
from crosslens.index.reports import RunReport
from crosslens.index.watch import watch

_NAMED_SKIPS = 200


def reading_options(options: Namespace) -> dict[str, Any]:
    return {
        name: each for name, each in vars(options).items() if name in SourceOptions.model_fields
    }


def index(options: Namespace) -> None:
    reading = reading_options(options)
    source = options.source
    with (
        open_for_indexing(
            source, options.collection, options.model, options.runtime, **reading
        ) as collection,
        progress_bar("items") as progress,
    ):
        report = collection.index(
            source,
            prune=options.prune,
            restore=options.restore,
            recall=options.recall,
            progress=progress,
            **reading,
        )
        _summarise(report, options)
        if options.watch:
            for later in watch(lambda: collection.index(source, progress=progress), report):
                _summarise(later, options)


def _summarise(report: RunReport, options: Namespace) -> None:
    if options.json:
        return print(report.model_dump_json(), flush=True)
    for name, reason in list(report.skipped.items())[:_NAMED_SKIPS]:
        show(f"Skipped {name}: {reason}")
    if len(report.skipped) > _NAMED_SKIPS:
        show("`crosslens info --json` names the other skipped files.")
    for name in report.unsupported if options.list_unsupported else ():
        show(f"Unsupported: {name}")
    for reason, count in report.kept.items():
        show(f"Kept {counted(count, 'item')} whose files are missing: {reason}.")
    counts = {
        "added": report.added,
        "updated": report.updated,
        "renamed": report.renamed,
        "removed": report.removed,
        "unchanged": report.unchanged,
        "deleted earlier (--restore brings them back)": report.deleted_earlier,
        "skipped": len(report.skipped),
        "unsupported (--list-unsupported names them)": len(report.unsupported),
    }
    outcome = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    pictures, texts = (
        counted(report.pictures_encoded, "picture"),
        counted(report.texts_encoded, "text"),
    )
    show(f"{report.source}: {outcome}. Encoded {pictures} and {texts} in {report.seconds:.1f} s.")
    if report.skipped and not (report.changed_anything or report.unchanged or options.watch):
        raise InputError("Nothing in the source could be read.")
