"""Every command and option. It imports nothing heavy, so that `--help` is instant."""

from argparse import Action, ArgumentParser
from pathlib import Path
from typing import Any, NoReturn

from crosslens.cli.evaluation_parser import add_evaluate
from crosslens.cli.options import (
    add_collection,
    add_command,
    add_json,
    add_model,
    add_reading,
    add_runtime,
)
from crosslens.cli.serving_parser import add_serve
from crosslens.cli.training_parser import add_train


class _Parser(ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command reports its own stray arguments, and so points to its own help."""
        options, stray = super().parse_known_args(args, namespace)
        if stray:
            are_words = self.prog == "crosslens search" and not stray[0].startswith("-")
            hint = "; words follow --text" if are_words else ""
            self.error(f"unrecognized arguments: {' '.join(stray)}{hint}")
        return options, []

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"crosslens: {message[0].upper()}{message[1:]} (see {self.prog} --help).\n")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *given: Any, **more: Any) -> NoReturn:
        from importlib.metadata import version  # It would add a third to `--help`.

        print("crosslens", version("crosslens"))
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="crosslens", description="Search pictures by words, by picture or by drawing."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    everyday = (_index, _search, add_serve, _upkeep, _split, _preparation)
    for add in (*everyday, add_evaluate, add_train, _refresh):
        add(commands)
    return parser


def _index(commands: Any) -> None:
    parser = add_command(commands, "index", "indexing:index", "Create or update a collection.")
    add = parser.add_argument
    add(
        "source", metavar="SOURCE", help="a folder, a table, a list of texts, or s3://BUCKET/PREFIX"
    )
    add_collection(parser)
    add_model(parser)
    add("--ray", metavar="ADDRESS", help="encode on this Ray cluster; 'local' starts one")
    add("--watch", action="store_true", help="keep following the source")
    add("--prune", action="store_true", help="remove missing files' items, however many")
    add("--restore", action="store_true", help="bring back items deleted through the API")
    add("--list-unsupported", action="store_true", help="name the files that are not read")
    add_json(parser)
    add = parser.add_argument_group("remembered for later runs").add_argument
    add_reading(add)
    add("--shard", metavar="I/N", help="take only this share of the items, counting from 0")
    add("--recall", type=float, help="recall@10 that a large index must reach (0.98; 1 is exact)")


def _search(commands: Any) -> None:
    parser = add_command(commands, "search", "searching:search", "Search a collection.")
    add_collection(parser)
    add = parser.add_argument
    add("--text", help="words; may join --image, --sketch, --video or --like")
    add("--image", type=Path, metavar="FILE", help="a picture")
    add("--sketch", type=Path, metavar="FILE", help="a picture, or strokes as JSON")
    add("--video", type=Path, metavar="FILE", help="a short clip")
    add("--like", metavar="ID", help="an item of the collection")
    add("--text-weight", type=float, metavar="W", help="the share of --text beside a picture (0.5)")
    add("--avoid", metavar="TEXT", help="words to steer away from")
    add("--avoid-weight", type=float, metavar="W", help="how far (0.5)")
    add("--target", choices=["image", "text", "video"], help="what to find (image)")
    add("-k", type=int, metavar="N", help="how many results (10)")
    add("--filter", metavar="JSON", help='for example \'{"folder": "trips"}\'')
    add("--min-score", type=float, metavar="S", help="leave out what scores less")
    add("--collapse", action="store_true", help="show one of each set of near-duplicates")
    add("--no-expand", dest="expand", action="store_false", help="rank by a sketch alone")
    add("--no-rerank", dest="rerank", action="store_false", help="skip a bundle's fusion network")
    add("--cursor", help="the next_cursor of the page before")
    add_model(parser)
    add_json(parser)


def _refresh(commands: Any) -> None:
    summary = "Switch a collection to another model, if that searches no worse."
    parser = add_command(commands, "refresh", "refreshing:refresh", summary)
    add_collection(parser)
    add = parser.add_argument
    add("--model", required=True, metavar="BUNDLE", help="a bundle, or any other model")
    add("--check", type=Path, metavar="DATA", help="compare on this, not on the collection's items")
    add("--margin", type=float, default=2, metavar="POINTS", help="the loss to rule out (2)")
    add("--force", action="store_true", help="switch whatever the comparison says")
    add_runtime(parser)
    add_json(parser)
    summary = "Go back to the model before the last refresh."
    parser = add_command(commands, "rollback", "refreshing:rollback", summary)
    add_collection(parser)
    parser.add_argument("--force", action="store_true", help="even if newer items' files are gone")
    add_runtime(parser)


def _upkeep(commands: Any) -> None:
    parser = add_command(commands, "info", "info:info", "Describe a collection.")
    add_collection(parser)
    add_json(parser)
    summary = "List near-duplicate pictures, and videos that share footage."
    parser = add_command(commands, "duplicates", "duplicates:duplicates", summary)
    add_collection(parser)
    add_json(parser)
    parser = add_command(
        commands, "backup", "upkeep:backup", "Copy a collection, even while in use."
    )
    add_collection(parser)
    parser.add_argument("destination", type=Path, metavar="DESTINATION", help="a new folder")
    add_collection(
        add_command(commands, "compact", "upkeep:compact", "Reclaim deleted items' space.")
    )
    parser = add_command(
        commands, "move-source", "upkeep:move_source", "Say where a source now is."
    )
    add_collection(parser)
    parser.add_argument("name", metavar="NAME", help="as `crosslens info` shows it")
    parser.add_argument("location", metavar="LOCATION", help="its new path")
    parser = add_command(
        commands, "remove-source", "upkeep:remove_source", "Drop a source's items."
    )
    add_collection(parser)
    parser.add_argument("name", metavar="NAME", help="as `crosslens info` shows it")


def _split(commands: Any) -> None:
    summary = "Copy a collection into shards, for `serve --ray`."
    parser = add_command(commands, "split", "upkeep:split", summary)
    add_collection(parser)
    parser.add_argument("destination", type=Path, metavar="DESTINATION", help="a new folder")
    parser.add_argument("--shards", type=int, required=True, metavar="N", help="how many")


def _preparation(commands: Any) -> None:
    summary = "Fetch and convert a model, for use without a network."
    add_model(add_command(commands, "download", "preparing:download", summary))
    summary = "Write some openly licensed pictures with captions, to try things on."
    parser = add_command(commands, "samples", "preparing:samples", summary)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write them")
