"""The options of `train moco`."""

from pathlib import Path
from typing import Any

from crosslens.cli.options import add_command, add_model, add_reading


def add_moco(methods: Any) -> None:
    parser = add_command(methods, "moco", "moco:moco", "Learn from unlabelled pictures or videos.")
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a source or a collection")
    add("--out", type=Path, required=True, metavar="BUNDLE", help="a new folder")
    add_model(parser)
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
