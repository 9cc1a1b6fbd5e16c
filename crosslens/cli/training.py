"""`crosslens train`."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

from crosslens.cli.indexing import reading_options
from crosslens.cli.output import show
from crosslens.cli.progress import progress_bar
from crosslens.models.bundles import Manifest
from crosslens.models.training.options import LcaleOptions, SrclOptions
from crosslens.models.training.requirements import process_count
from crosslens.training.lcale import train_lcale
from crosslens.training.srcl import train_srcl


def run_training(train: Callable[..., Manifest], options: Namespace, *names: str) -> Manifest:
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


def lcale(options: Namespace) -> None:
    manifest = run_training(train_lcale, options, *LcaleOptions.model_fields, "sketches")
    for route, choice in manifest.training["validation"].items():
        new, trained = (
            "{:.1f} to {:.1f}".format(*(100 * each for each in choice[name]))
            for name in ("new", "trained")
        )
        blend = "left untrained" if choice["blend"] is None else f"blend {choice['blend']}"
        show(f"{route}: {blend}; mAP {new} on held-out classes, {trained} on trained ones.")
    classes, epoch = len(manifest.classes), manifest.training["epoch"]
    show(f"Wrote {options.out}: {classes} classes, {epoch} epochs.")


def srcl(options: Namespace) -> None:
    manifest = run_training(train_srcl, options, *SrclOptions.model_fields)
    report = manifest.training
    held_out = "classes" if report["held_out_by_class"] else "clusters"
    if not options.plain and (share := report.get("tower_share")) is not None:
        show(f"Validation kept {share:.0%} of the change to the towers.")
    for route, figures in report.get("validation", {}).items():
        blend = manifest.blends.get(route)
        terms = blend.model_dump(exclude={"gate"}, exclude_defaults=True) if blend else {}
        chosen = ", ".join(f"{name} {weight:g}" for name, weight in terms.items()) or "no heads"
        unused = "; re-ranking did not gain" if options.rerank and "rerank" not in terms else ""
        show(f"{route}: {chosen}{unused}. On held-out pictures:")
        for name, (before, after) in figures.items():
            show(f"  {name.replace('classes', held_out)}: {100 * before:.1f} to {100 * after:.1f}")
    if not manifest.blends and not report.get("tower_share"):
        show("Nothing gained on held-out pictures, so the bundle searches as its backbone does.")
    show(f"Wrote {options.out}.")
