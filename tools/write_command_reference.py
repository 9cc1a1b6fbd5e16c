"""Write `docs/commands.md` from the command line's own parser."""

from argparse import ArgumentParser, _SubParsersAction
from collections.abc import Iterator
from pathlib import Path

from crosslens.cli.parser import build_parser

FILE = Path(__file__).parents[1] / "docs/commands.md"


def sections(parser: ArgumentParser) -> Iterator[str]:
    arguments = [action for action in parser._actions if action.dest != "help"]
    if isinstance(arguments[0], _SubParsersAction):
        for command in arguments[0].choices.values():
            yield from sections(command)
        return
    names = [action.metavar for action in arguments if not action.option_strings]
    rows = []
    for action in arguments:
        value = " or ".join(action.choices or ()) or action.metavar or action.dest.upper()
        takes_value = action.nargs != 0
        written = " ".join([*action.option_strings, *[value] * takes_value])
        rows.append(f"| `{written}` | {action.help or ''} |")
    title = " ".join([parser.prog, *names])
    yield "\n".join(
        [f"## {title}\n\n{parser.description}\n", "| Argument | Meaning |\n|---|---|", *rows]
    )


def reference() -> str:
    note = "Generated from `--help`. Defaults are in brackets."
    return "\n\n".join(["# Commands", note, *sections(build_parser())]) + "\n"


if __name__ == "__main__":
    FILE.write_text(reference(), encoding="utf-8")
