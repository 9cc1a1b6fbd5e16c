"""`crosslens serve`."""

from argparse import Namespace
from contextlib import ExitStack

from crosslens.index.collection import Collection
from crosslens.models.settings import load_settings
from crosslens.service import app


def serve(options: Namespace) -> None:
    settings = load_settings(
        host=options.host, port=options.port, allow_unauthenticated=options.allow_unauthenticated
    )
    with ExitStack() as stack:
        collections = [
            stack.enter_context(Collection(folder, model=options.model, runtime=options.runtime))
            for folder in options.collection
        ]
        app.serve(collections, settings)
