"""`crosslens serve`."""

from argparse import Namespace
from contextlib import ExitStack

from crosslens.index.collection import Collection
from crosslens.models.settings import load_settings


def serve(options: Namespace) -> None:
    settings = load_settings(
        host=options.host, port=options.port, allow_unauthenticated=options.allow_unauthenticated
    )
    with ExitStack() as stack:
        collections = [
            stack.enter_context(Collection(folder, model=options.model, runtime=options.runtime))
            for folder in options.collection
        ]
        for collection in collections:
            collection.model.start_loading()
        from crosslens.service import app  # FastAPI is imported while the towers load.

        app.serve(collections, settings)
