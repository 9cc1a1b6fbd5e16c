"""`crosslens index`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from crosslens.cli.output import counted, show
from crosslens.cli.progress import progress_bar
from crosslens.corpus.errors import InputError
from crosslens.corpus.records import SourceOptions
from crosslens.corpus.sources import Scan
from crosslens.index.catalogue import is_collection
from crosslens.index.cluster import require_ray
from crosslens.index.collection import Collection
from crosslens.index.indexing import check_first_run
from crosslens.index.reports import RunReport
from crosslens.index.watch import watch
from crosslens.models.settings import load_settings

_NAMED_SKIPS = 200


def reading_options(options: Namespace) -> dict[str, Any]:
    return {
        name: each for name, each in vars(options).items() if name in SourceOptions.model_fields
    }


def index(options: Namespace) -> None:
    reading = reading_options(options)
    source, folder = options.source, Path(options.collection).expanduser()
    if options.ray:
        require_ray()
    if not is_collection(folder):
        if folder.is_dir() and is_collection(Path(source)):
            raise InputError("The source comes first: crosslens index SOURCE COLLECTION.")
        source = check_first_run(
            source, folder, load_settings(model=options.model).model, **reading
        )
    with (
        Collection(folder, model=options.model, runtime=options.runtime, create=True) as collection,
        progress_bar("items") as progress,
    ):

        def run(source: str | Scan, **chosen: Any) -> RunReport:
            with redirect_stdout(sys.stderr):  # Ray prints its notices, which would spoil --json.
                return collection.index(source, ray=options.ray, progress=progress, **chosen)

        report = run(
            source, prune=options.prune, restore=options.restore, recall=options.recall, **reading
        )
        _summarise(report, options)
        if options.watch:
            for later in watch(lambda: run(options.source), report):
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
    hint = "" if options.list_unsupported else " (--list-unsupported names them)"
    counts = {
        "added": report.added,
        "updated": report.updated,
        "renamed": report.renamed,
        "removed": report.removed,
        "unchanged": report.unchanged,
        "deleted earlier (--restore brings them back)": report.deleted_earlier,
        "skipped": len(report.skipped),
        f"unsupported{hint}": len(report.unsupported),
    }
    outcome = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    outcome = outcome or "no items"
    pictures, texts = (
        counted(report.pictures_encoded, "picture"),
        counted(report.texts_encoded, "text"),
    )
    show(f"{report.source}: {outcome}. Encoded {pictures} and {texts} in {report.seconds:.1f} s.")
    if report.skipped and not (report.changed_anything or report.unchanged or options.watch):
        raise InputError("Nothing in the source could be read.")
