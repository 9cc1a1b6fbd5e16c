"""The options of `train`."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any

from crosslens.cli.options import (
    add_command,
    add_data,
    add_data_with_sketches,
    add_model,
    add_reading,
)


def add_train(commands: Any) -> None:
    training = add_command(commands, "train", "", "Train a bundle on your data.")
    methods = training.add_subparsers(required=True, metavar="METHOD")
    _add_lcale(methods)
    _add_srcl(methods)
    _add_moco(methods)


def _add_output_and_model(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="a new folder")
    add_model(parser)


def _add_lcale(methods: Any) -> None:
    parser = add_command(methods, "lcale", "training:lcale", "Learn a latent space from classes.")
    add_data_with_sketches(parser)
    add = parser.add_argument
    _add_output_and_model(parser)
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


def _add_srcl(methods: Any) -> None:
    parser = add_command(methods, "srcl", "training:srcl", "Learn from captioned pictures.")
    add = parser.add_argument
    add_data(parser)
    _add_output_and_model(parser)
    depths = ["adapters", "lora", "last", "all"]
    add("--tune", choices=depths, help="adapters on cached vectors (default), or the towers")
    add("--loss", choices=["srcl", "infonce", "masking"], help="how negatives are weighted (srcl)")
    add("--rerank", action="store_true", help="also train a re-ranker; kept where it gains")
    add("--plain", action="store_true", help="no validation or blend; harms unseen classes")
    add("--seed", type=int, help="of splits and training (0)")
    add = parser.add_argument_group("settings (the default for adapters; for towers)").add_argument
    add("--epochs", type=int, metavar="N", help="of each stage (20; 4)")
    add("--batch-size", type=int, metavar="N", help="pictures a batch (128; 32)")
    add("--accumulate", type=int, metavar="N", help="batches a step (1)")
    add("--learning-rate", type=float, metavar="R", help="for Adam (0.001; by --tune)")
    add("--temperature", type=float, metavar="T", help="of the loss (0.05; the backbone's)")
    add("--softening", type=float, metavar="F", help="the weights' temperature over that (4)")
    add("--mask-rate", type=float, metavar="F", help="the share that masking drops (0.02)")
    add("--queue", type=int, metavar="N", help="queued negatives (512; 4096)")
    add("--momentum", type=float, metavar="M", help="of the queue's encoders (0.9; 0.995)")
    add("--folds", type=int, metavar="N", help="of validation, at most 3 (3; 1)")
    add("--blocks", type=int, metavar="N", help="of each tower, for --tune last (2)")
    add("--rank", type=int, metavar="N", help="for --tune lora (8)")
    add("--mixed-precision", action=BooleanOptionalAction, help="bf16 towers (on a GPU with it)")
    add_reading(parser.add_argument_group("reading a source").add_argument)


def _add_moco(methods: Any) -> None:
    parser = add_command(
        methods, "moco", "training:moco", "Learn from unlabelled pictures or videos."
    )
    add = parser.add_argument
    add_data(parser)
    _add_output_and_model(parser)
    add("--blend", type=float, metavar="W", help="the learned score's weight in searches (0.02)")
    add("--latent-only", action="store_true", help="rank pictures by the learned score alone")
    add("--epochs", type=int, metavar="N", help="0 writes the untrained start (100)")
    add("--batch-size", type=int, metavar="N", help="items a step (64)")
    add(
        "--learning-rate",
        type=float,
        metavar="R",
        help="for Adam (0.002; less for batches under 64)",
    )
    add("--seed", type=int, help="of the start and of training (0)")
    add = parser.add_argument_group("what is trained (a head over the backbone)").add_argument
    add("--views", type=int, metavar="N", help="of each item, that the backbone encodes (3)")
    add("--encoder", metavar="NAME", help="instead a whole timm network, such as test_byobnet")
    add("--pretrained", action="store_true", default=None, help="download its weights to start")
    add("--side", type=int, metavar="N", help="of the pictures that it reads, in pixels (96)")
    add = parser.add_argument_group("the method (as in MoCo v2)").add_argument
    add("--preset", choices=["moco-v2", "moco", "simclr"], help="defaults for the next four")
    add("--negatives", choices=["batch", "bank", "queue"], help="their source (queue)")
    add("--projection", choices=["linear", "mlp"], help="the head that training drops (mlp)")
    add("--augment", nargs="+", choices=["crop", "colour", "blur"], help="which to use (all)")
    add("--temperature", type=float, metavar="T", help="of the loss (0.2)")
    add("--queue", type=int, metavar="N", help="the most negatives from a queue or bank (65536)")
    add("--momentum", type=float, metavar="M", help="of the queue's encoder (0.99)")
    add_reading(parser.add_argument_group("reading a source").add_argument)
