"""`crosslens train`."""

from argparse import Namespace

from crosslens.cli.indexing import reading_options
from crosslens.cli.output import progress_bar, show
from crosslens.models.training.options import LcaleOptions
from crosslens.training.lcale import train_lcale


def lcale(options: Namespace) -> None:
    names = (*LcaleOptions.model_fields, "sketches", "model", "runtime")
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    with progress_bar("items") as encoding, progress_bar("epochs") as training:
        manifest = train_lcale(
            options.data,
            options.out,
            reading=reading_options(options),
            encoding_progress=encoding,
            training_progress=training,
            **given,
        )
    for route, choice in manifest.training["validation"].items():
        new, trained = (
            "{:.1f} to {:.1f}".format(*(100 * each for each in choice[name]))
            for name in ("new", "trained")
        )
        blend = "left untrained" if choice["blend"] is None else f"blend {choice['blend']}"
        show(f"{route}: {blend}; mAP {new} on held-out classes, {trained} on trained ones.")
    classes, epoch = len(manifest.classes), manifest.training["epoch"]
    show(f"Wrote {options.out}: {classes} classes, {epoch} epochs.")
