"""`crosslens serve`."""

from argparse import Namespace
from contextlib import ExitStack

from crosslens.corpus.errors import InputError
from crosslens.index.collection import Collection
from crosslens.models.settings import Settings, load_settings
from crosslens.service.listening import bind, check_safe_to_listen


def serve(options: Namespace) -> None:
    named = ("host", "port", "root_path", "allow_unauthenticated", "serve_originals", "runtime")
    settings = load_settings(**{name: getattr(options, name) for name in named})
    if options.ray:
        return _serve_on_ray(options, settings)
    with bind(settings) as listener, ExitStack() as stack:
        collections = [
            stack.enter_context(Collection(folder, model=options.model, runtime=options.runtime))
            for folder in options.collection
        ]
        for collection in collections:
            collection.model.start_loading()
        from crosslens.service import server  # FastAPI is imported while the towers load.

        server.serve(collections, settings, listener)


def _serve_on_ray(options: Namespace, settings: Settings) -> None:
    from crosslens.index.cluster import connect
    from crosslens.index.splitting import count_shards

    check_safe_to_listen(settings)
    if options.replicas < 1:
        raise InputError("--replicas must be at least 1.")
    if options.model:
        raise InputError("With --ray, the shards name their model; leave out --model.")
    parents = [(folder.absolute(), count_shards(folder)) for folder in options.collection]
    with connect(options.ray):
        from crosslens.service.ray_serving import serve_shards

        serve_shards(parents, settings, options.replicas)
