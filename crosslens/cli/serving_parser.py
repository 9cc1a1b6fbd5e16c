"""The options of `crosslens serve`. Its other settings are `CROSSLENS_*` variables."""

from typing import Any

from crosslens.cli.options import add_collection, add_command, add_model


def add_serve(commands: Any) -> None:
    parser = add_command(commands, "serve", "serving:serve", "Answer queries over HTTP.")
    add_collection(parser, nargs="+")
    add = parser.add_argument
    add("--host", help="beyond loopback, it needs CROSSLENS_API_KEY (127.0.0.1)")
    add("--port", type=int, help="to listen on (8000)")
    add("--root-path", metavar="PREFIX", help="where a proxy shows the server, such as /search")
    for flag, summary in (
        ("--allow-unauthenticated", "let anyone who can reach the port read the collections"),
        ("--serve-originals", "serve pictures' own files, with their EXIF and GPS positions"),
    ):
        add(flag, action="store_const", const=True, help=summary)
    add("--ray", metavar="ADDRESS", help="serve folders of shards on this cluster, or on 'local'")
    add("--replicas", type=int, default=1, metavar="N", help="of the encoders, with --ray (1)")
    add_model(parser)
