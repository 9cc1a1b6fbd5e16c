"""`crosslens serve`."""

from argparse import Namespace
from contextlib import ExitStack

from crosslens.index.collection import Collection
from crosslens.models.settings import load_settings


def serve(options: Namespace) -> None:
    named = ("host", "port", "root_path", "allow_unauthenticated", "serve_originals")
    settings = load_settings(**{name: getattr(options, name) for name in named})
    with ExitStack() as stack:
        collections = [
            stack.enter_context(Collection(folder, model=options.model, runtime=options.runtime))
            for folder in options.collection
        ]
        for collection in collections:
            collection.model.start_loading()
        from crosslens.service import server  # FastAPI is imported while the towers load.

        server.serve(collections, settings)
