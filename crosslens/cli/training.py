"""`crosslens train`."""

import os
import shlex
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from crosslens.cli.indexing import reading_options
from crosslens.cli.output import counted, show
from crosslens.cli.progress import progress_bar
from crosslens.models.bundles import Manifest
from crosslens.models.training.options import LcaleOptions, MocoOptions, SrclOptions
from crosslens.models.training.requirements import process_count
from crosslens.training.lcale import train_lcale
from crosslens.training.moco import train_moco
from crosslens.training.srcl import train_srcl


def lcale(options: Namespace) -> None:
    manifest = _train(train_lcale, options, *LcaleOptions.model_fields, "sketches")
    for route, choice in manifest.training["validation"].items():
        blend = "left untrained" if choice["blend"] is None else f"blend {choice['blend']}"
        _show_route(route, blend, {"mAP": choice})
    epochs = counted(manifest.training["epoch"], "epoch")
    check = " --check DATA" if "sketch>image" in manifest.blends else ""
    _show_written(options, f"{len(manifest.classes)} classes, {epochs}", check)


def srcl(options: Namespace) -> None:
    manifest = _train(train_srcl, options, *SrclOptions.model_fields)
    report = manifest.training
    if not options.plain and (share := report.get("tower_share")) is not None:
        show(f"Validation kept {share:.0%} of the change to the towers.")
    for route, figures in report.get("validation", {}).items():
        blend = manifest.blends.get(route)
        outcome = "trained" if blend or report.get("tower_share") else "left untrained"
        if options.rerank:
            outcome += ", re-ranked" if blend and blend.rerank else "; re-ranking did not gain"
        mixed: dict[str, dict[str, Any]] = defaultdict(dict)
        for title, change in figures.items():
            classes, gallery, metric = title.split(", ")
            if gallery == "mixed gallery":
                mixed[metric][classes.split()[0]] = change
        _show_route(route, outcome, mixed, "classes" if report["held_out_by_class"] else "clusters")
    if not manifest.blends and not report.get("tower_share"):
        show("Nothing gained on held-out pictures, so the bundle searches as its backbone does.")
    _show_written(options, counted(report["options"]["epochs"], "epoch") + " a stage")


def moco(options: Namespace) -> None:
    manifest = _train(train_moco, options, *MocoOptions.model_fields)
    items, epochs = manifest.training["items"], manifest.training["options"]["epochs"]
    trained = manifest.encoder.architecture if manifest.encoder else "a head"
    summary = f"{trained}, {counted(epochs, 'epoch')} on {items:,} items"
    _show_written(options, summary, " --check DATA")


def _train(train: Callable[..., Manifest], options: Namespace, *names: str) -> Manifest:
    """Pass on the options of these names that were given, and show progress."""
    names = (*names, "model", "runtime")
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    given["reading"] = reading_options(options)
    if process_count() > 1 and int(os.environ["RANK"]):  # The first process speaks for all.
        train(options.data, options.out, **given)
        sys.exit()
    with progress_bar("items") as encoding, progress_bar("epochs") as training:
        return train(
            options.data,
            options.out,
            encoding_progress=encoding,
            training_progress=training,
            **given,
        )


def _show_route(
    route: str, outcome: str, metrics: dict[str, dict[str, Any]], groups: str = "classes"
) -> None:
    """Each metric has its value before and after training, under "trained" and "new"."""
    show(f"{route.replace('>', ' to ')}: {outcome}. On held-out data:")
    for metric, changes in metrics.items():
        parts = [
            f"{100 * changes[kind][0]:.1f} to {100 * changes[kind][1]:.1f} for {kind} {groups}"
            for kind in ("trained", "new")
            if kind in changes
        ]
        show(f"  {metric} {', '.join(parts)}")


def _show_written(options: Namespace, summary: str, more: str = "") -> None:
    show(f"Wrote {options.out}: {summary}.")
    show(f"Next: crosslens refresh COLLECTION --model {shlex.quote(str(options.out))}{more}")
