"""The options of `train`."""

from pathlib import Path
from typing import Any

from crosslens.cli.moco_parser import add_moco
from crosslens.cli.options import (
    add_command,
    add_data,
    add_model,
)


def add_train(commands: Any) -> None:
    training = add_command(commands, "train", "", "Train a bundle on your data.")
    methods = training.add_subparsers(required=True, metavar="METHOD")
    parser = add_command(methods, "lcale", "training:lcale", "Learn a latent space from classes.")
    add_data(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BUNDLE", help="a new folder")
    add_model(parser)
    add("--modalities", nargs="+", choices=["image", "sketch", "text"], help="all that DATA has")
    add("--epochs", type=int, help="at most this many (30)")
    add("--blend", type=float, help="the latent score's weight; replaces validation")
    add("--latent-only", action="store_true", help="rank by the latent space alone")
    terms = ["vae", "cross", "wasserstein", "mmd", "cycle"]
    add("--without", nargs="+", choices=terms, help="leave these loss terms out")
    add("--latent", type=int, metavar="N", help="latent dimensions (64)")
    add("--batch-size", type=int, metavar="N", help="pictures a step (64)")
    add("--learning-rate", type=float, metavar="R", help="for Adam (0.001)")
    add("--seed", type=int, help="of splits and training (0)")
    add_moco(methods)
