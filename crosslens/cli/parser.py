"""Every command and option. It imports nothing heavy, so that `--help` is instant."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any, NoReturn


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"crosslens: {message[0].upper()}{message[1:]} (see {self.prog} --help).\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="crosslens", description="Search pictures by words, by picture or by drawing."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_index, _search, _serve, _upkeep, _preparation, _learning):
        add(commands)
    return parser


def _command(commands: Any, name: str, handler: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=handler)
    return parser


def _collection(parser: ArgumentParser, **more: Any) -> None:
    parser.add_argument("collection", type=Path, metavar="COLLECTION", help="its folder", **more)


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="an open_clip name, a hub id, a folder or a bundle")
    _runtime(parser)


def _runtime(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--runtime", choices=["openvino", "torch"], help="torch is the slow reference"
    )


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _reading(add: Any) -> None:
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


def _index(commands: Any) -> None:
    parser = _command(commands, "index", "indexing:index", "Create or update a collection.")
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a folder, a table, or a list of texts")
    _collection(parser)
    _model(parser)
    add("--watch", action="store_true", help="keep following the source")
    add("--prune", action="store_true", help="remove missing files' items, however many")
    add("--restore", action="store_true", help="bring back items deleted through the API")
    add("--list-unsupported", action="store_true", help="name the files that are not pictures")
    _json(parser)
    add = parser.add_argument_group("remembered for later runs").add_argument
    _reading(add)
    add("--recall", type=float, help="recall@10 that a large index must reach (0.98; 1 is exact)")


def _search(commands: Any) -> None:
    parser = _command(commands, "search", "searching:search", "Search a collection.")
    _collection(parser)
    add = parser.add_argument
    add("--text", help="words; may join --image, --sketch or --like")
    add("--image", type=Path, metavar="FILE", help="a picture")
    add("--sketch", type=Path, metavar="FILE", help="a picture, or strokes as JSON")
    add("--like", metavar="ID", help="an item of the collection")
    add("--text-weight", type=float, metavar="W", help="the share of --text beside a picture (0.5)")
    add("--avoid", metavar="TEXT", help="words to steer away from")
    add("--avoid-weight", type=float, metavar="W", help="how far (0.5)")
    add("--target", choices=["image", "text"], help="what to find (image)")
    add("-k", type=int, metavar="N", help="how many results (10)")
    add("--filter", metavar="JSON", help='for example \'{"folder": "trips"}\'')
    add("--min-score", type=float, metavar="S", help="leave out what scores less")
    add("--collapse", action="store_true", help="show one of each set of near-duplicates")
    add("--no-expand", dest="expand", action="store_false", help="rank by a sketch alone")
    add("--cursor", help="the next_cursor of the page before")
    _model(parser)
    _json(parser)


def _serve(commands: Any) -> None:
    parser = _command(commands, "serve", "serving:serve", "Answer queries over HTTP.")
    _collection(parser, nargs="+")
    parser.add_argument("--host", help="beyond loopback, it needs CROSSLENS_API_KEY (127.0.0.1)")
    parser.add_argument("--port", type=int, help="to listen on (8000)")
    parser.add_argument(
        "--allow-unauthenticated",
        action="store_const",
        const=True,
        help="let anyone who can reach the port read the collections",
    )
    _model(parser)


def _upkeep(commands: Any) -> None:
    parser = _command(commands, "info", "upkeep:info", "Describe a collection.")
    _collection(parser)
    _json(parser)
    parser = _command(commands, "backup", "upkeep:backup", "Copy a collection, even while in use.")
    _collection(parser)
    parser.add_argument("destination", type=Path, metavar="DESTINATION", help="a new folder")
    _collection(_command(commands, "compact", "upkeep:compact", "Reclaim deleted items' space."))
    parser = _command(commands, "move-source", "upkeep:move_source", "Say where a source now is.")
    _collection(parser)
    parser.add_argument("name", metavar="NAME", help="as `crosslens info` shows it")
    parser.add_argument("location", type=Path, metavar="LOCATION", help="its new path")
    parser = _command(commands, "remove-source", "upkeep:remove_source", "Drop a source's items.")
    _collection(parser)
    parser.add_argument("name", metavar="NAME", help="as `crosslens info` shows it")


def _preparation(commands: Any) -> None:
    summary = "Fetch and convert a model, for use without a network."
    _model(_command(commands, "download", "preparing:download", summary))
    summary = "Write some openly licensed pictures with captions, to try things on."
    parser = _command(commands, "samples", "preparing:samples", summary)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write them")


def _data(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a source or a collection")
    summary = "take sketches from here instead: class folders, or Quick, Draw! files"
    parser.add_argument("--sketches", type=Path, metavar="FOLDER", help=summary)
    _reading(parser.add_argument_group("reading a source").add_argument)


def _learning(commands: Any) -> None:
    parser = _command(commands, "evaluate", "learning:evaluate", "Measure and compare models.")
    _data(parser)
    parser.add_argument("--model", action="extend", nargs="+", help="one or more, side by side")
    _runtime(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report")
    _json(parser)

    training = _command(commands, "train", "", "Train a bundle on your data.")
    methods = training.add_subparsers(required=True, metavar="METHOD")
    parser = _command(methods, "lcale", "learning:lcale", "Learn a latent space from classes.")
    _data(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BUNDLE", help="a new folder")
    _model(parser)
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
