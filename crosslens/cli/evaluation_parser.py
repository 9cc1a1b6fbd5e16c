"""The options of `evaluate`."""

from pathlib import Path
from typing import Any

from crosslens.cli.options import (
    add_command,
    add_data,
    add_json,
    add_runtime,
)


def add_evaluate(commands: Any) -> None:
    parser = add_command(commands, "evaluate", "evaluating:evaluate", "Measure and compare models.")
    add_data(parser)
    parser.add_argument("--model", action="extend", nargs="+", help="one or more, side by side")
    add_runtime(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
    add_json(parser)
