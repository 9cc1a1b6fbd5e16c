"""The options of `evaluate`."""

from pathlib import Path
from typing import Any

from crosslens.cli.options import add_command, add_data_with_sketches, add_json, add_runtime


def add_evaluate(commands: Any) -> None:
    parser = add_command(commands, "evaluate", "evaluating:evaluate", "Measure and compare models.")
    add_data_with_sketches(parser)
    parser.add_argument("--model", action="extend", nargs="+", help="one or more, side by side")
    add_runtime(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
    add_json(parser)
    add = parser.add_argument_group("measuring classification instead of search").add_argument
    add("--probe", nargs="+", choices=["linear", "knn", "finetune"], help="by these classifiers")
    add("--train", type=Path, metavar="DATA", help="fit them on this (three quarters of DATA)")
    add("--epochs", type=int, metavar="N", help="of fine-tuning (20)")
    add("--seed", type=int, help="of the split and of fine-tuning (0)")
