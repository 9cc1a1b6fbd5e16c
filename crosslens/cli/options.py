"""Options that several commands share."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any


def add_command(commands: Any, name: str, handler: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=handler)
    return parser


def add_collection(parser: ArgumentParser, **more: Any) -> None:
    parser.add_argument("collection", type=Path, metavar="COLLECTION", help="its folder", **more)


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="an open_clip name, a hub id, a folder or a bundle")
    add_runtime(parser)


def add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--runtime", choices=["openvino", "torch"], help="torch is the slow reference"
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N; by default the best one present")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_reading(add: Any) -> None:
    add("--exclude", action="append", metavar="PATTERN", help="skip these; '!PATTERN' undoes it")
    add("--pictures", metavar="FOLDER", help="where a table's or embeddings folder's pictures are")
    add("--caption-column", metavar="NAME", help="if it is not 'caption' or 'text'")
    for flag, name, value, summary in (
        ("--day-first", "day_first", True, "01/02/2024 is 1 February"),
        ("--month-first", "day_first", False, "01/02/2024 is 2 January"),
        ("--gps", "gps", True, "store where pictures were taken"),
        ("--no-gps", "gps", False, "stop storing it"),
    ):
        add(flag, dest=name, action="store_const", const=value, help=summary)


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a source or a collection")


def add_data_with_sketches(parser: ArgumentParser) -> None:
    add_data(parser)
    summary = "take sketches from here instead: class folders, or Quick, Draw! files"
    parser.add_argument("--sketches", type=Path, metavar="FOLDER", help=summary)
    add_reading(parser.add_argument_group("reading a source").add_argument)
