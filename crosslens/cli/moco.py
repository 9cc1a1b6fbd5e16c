"""`crosslens train moco`."""

from argparse import Namespace

from crosslens.cli.output import counted, show
from crosslens.cli.training import run_training
from crosslens.models.training.moco_options import MocoOptions
from crosslens.training.moco import train_moco


def moco(options: Namespace) -> None:
    manifest = run_training(train_moco, options, *MocoOptions.model_fields)
    items, epochs = manifest.training["items"], manifest.training["options"]["epochs"]
    trained = manifest.encoder.architecture if manifest.encoder else "a head"
    show(f"Wrote {options.out}: {trained}, {counted(epochs, 'epoch')} on {items:,} items.")
