"""Run a command, and turn what the user can fix into one sentence and an exit status."""

import gc
import io
import logging
import os
import sys
from importlib import import_module

from crosslens.cli.parser import build_parser
from crosslens.corpus.errors import CrosslensError


def main() -> None:
    options = build_parser().parse_args(sys.argv[1:] or ["--help"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("crosslens")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    gc.set_threshold(50_000)  # Imports make many objects and no garbage; this saves a fifth.
    if device := getattr(options, "device", None):
        os.environ["CROSSLENS_DEVICE"] = device
    module, function = options.command.split(":")
    try:
        getattr(import_module(f"crosslens.cli.{module}"), function)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (CrosslensError, OSError) as error:
        sys.exit(f"crosslens: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
