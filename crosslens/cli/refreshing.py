"""`crosslens refresh` and `crosslens rollback`."""

from argparse import Namespace

from crosslens.cli.output import show, show_table
from crosslens.cli.progress import progress_bar
from crosslens.corpus.errors import ModelError
from crosslens.index.collection import Collection
from crosslens.index.comparison import Finding
from crosslens.index.refresh import RefreshReport


def refresh(options: Namespace) -> None:
    passed_on = {name: getattr(options, name) for name in ("check", "margin", "force")}
    with (
        Collection(options.collection, runtime=options.runtime) as collection,
        progress_bar("items") as progress,
    ):
        report = collection.refresh(options.model, progress=progress, **passed_on)
    if options.json:
        print(report.model_dump_json(), flush=True)
    elif report.comparison and _bears_on_outcome(report.comparison.findings):
        header = ["Queries", "Pictures", "", "", "Old", "New", "Change, 95%", "Margin", ""]
        show_table([header, *map(_cells, report.comparison.findings)])
    _check_switched(report)
    if report.switched and not options.json:
        show(f"Switched to {report.model}. `crosslens rollback` goes back.")
    elif not options.json:
        show(f"{report.model} is live already.")


def _bears_on_outcome(findings: list[Finding]) -> bool:
    """Generic queries alone can show damage, but never clear a model."""
    return any(each.queries != "generic" or each.verdict != "no loss" for each in findings)


def _cells(finding: Finding) -> list[str]:
    return [
        finding.queries,
        f"{finding.pictures:,}",
        finding.route,
        finding.metric,
        f"{finding.old:.1f}",
        f"{finding.new:.1f}",
        "{:+.1f} to {:+.1f}".format(*finding.interval),
        f"{finding.margin:g}",
        finding.verdict,
    ]


def rollback(options: Namespace) -> None:
    with (
        Collection(options.collection, runtime=options.runtime) as collection,
        progress_bar("items") as progress,
    ):
        report = collection.rollback(force=options.force, progress=progress)
    _check_switched(report)
    show(f"Went back to {report.model}.")


def _check_switched(report: RefreshReport) -> None:
    if report.objection and not report.switched:
        raise ModelError(f"{report.objection} Nothing was switched; --force switches anyway.")
