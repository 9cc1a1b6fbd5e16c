"""The same app on Ray Serve: replicas encode queries, and an actor holds each shard."""

import logging
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from crosslens.corpus.errors import BusyError, CrosslensError, InputError
from crosslens.index.shard import Shard, shard_folder
from crosslens.index.sharded import ShardedCollection
from crosslens.index.sharded_scope import ask
from crosslens.models.devices import wants_cpu
from crosslens.models.settings import Settings, load_settings
from crosslens.service.app import create_app
from crosslens.service.listening import announce, bind

_APPLICATION = "crosslens"
_SHARD_SECONDS = 30
_START_SECONDS = 600
_CALLS_AT_ONCE = 8
_MOST_THREADS = 4
# Ray's access log would hold what people search for.
_QUIET = {"enable_access_log": False, "log_level": "ERROR"}


class ShardActor:
    """Ray restarts it if it dies. A shard that fails to open is tried again at each call."""

    def __init__(self, parent: Path, index: int, count: int) -> None:
        self._open = partial(Shard, parent, index, count)
        self._shard: Shard | None = None

    def answer(self, *call: Any) -> Any:
        try:
            self._shard = self._shard or self._open()
        except CrosslensError as error:
            return BusyError(f"A shard is missing. {error}")
        return self._shard.answer(*call)


def _send(actor: Any, name: str, seconds: float, *call: Any) -> Callable[[], Any]:
    reply = actor.answer.remote(*call)

    def wait() -> Any:
        try:
            return ray.get(reply, timeout=seconds)
        except (ray.exceptions.RayActorError, ray.exceptions.GetTimeoutError):
            raise BusyError(f"The shard {name} is missing; try again.") from None

    return wait


class Encoder:
    def __init__(self, actors: dict[str, dict[str, Any]], given: dict[str, Any]) -> None:
        self._settings, self._collections = load_settings(**given), []
        for name, shards in actors.items():
            sends = [partial(_send, actor, each, _SHARD_SECONDS) for each, actor in shards.items()]
            self._collections.append(ShardedCollection(name, sends, self._settings))
            self._collections[-1].warm_up()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_app(self._collections, self._settings)


def serve_shards(parents: Sequence[tuple[Path, int]], settings: Settings, replicas: int) -> None:
    """Each folder comes with its count of shards. Call it inside `cluster.connect`."""
    if len({parent.name for parent, _ in parents}) < len(parents):
        raise InputError("Two collections have one name; rename one's folder.")
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    needs = replica_needs(nodes, settings, replicas)
    with bind(settings) as listener:  # Ray would try a taken port for minutes.
        port = listener.getsockname()[1]
    actors = {parent.name: _start_shards(parent, count) for parent, count in parents}
    for shards in actors.values():
        ask(
            [partial(_send, actor, name, _START_SECONDS) for name, actor in shards.items()], "state"
        )
    encoder = serve.deployment(
        serve.ingress()(Encoder),
        num_replicas=replicas,
        ray_actor_options=needs,
        max_ongoing_requests=8 * settings.max_queue + 64,  # The app sheds load by itself.
        health_check_period_s=2,
        logging_config=_QUIET,
    )
    given = settings.model_dump(exclude_unset=True, exclude={"cache"})
    given["threads"] = needs["num_cpus"]
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    serve.start("HeadOnly", {"host": settings.host, "port": port}, logging_config=_QUIET)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        serve.run(encoder.bind(actors, given), name=_APPLICATION)
        announce(actors, settings, port)
        signal.pause()
    finally:
        serve.delete(_APPLICATION)


def replica_needs(
    nodes: list[dict[str, float]], settings: Settings, replicas: int
) -> dict[str, int]:
    """Ray's options for each replica. `nodes` are each node's resources."""

    def room_for(threads: int) -> int:
        return sum(int(node.get("CPU", 0)) // threads for node in nodes)

    gpus = 0 if wants_cpu(settings) else sum(int(node.get("GPU", 0)) for node in nodes)
    fitting = (n for n in range(_MOST_THREADS, 1, -1) if room_for(n) >= replicas)
    threads = settings.threads or next(fitting, 1)
    if replicas > (room := gpus or room_for(threads)):  # Ray would wait for more, in silence.
        raise InputError(f"The cluster has room for {room} replicas, not {replicas}.")
    return {"num_cpus": threads, "num_gpus": min(gpus, 1)}


def _start_shards(parent: Path, count: int) -> dict[str, Any]:
    """A shard runs on a node that has its name as a resource, if any has."""
    actor = ray.remote(num_cpus=0, max_restarts=-1, max_concurrency=_CALLS_AT_ONCE)(ShardActor)
    actors, resources = {}, ray.cluster_resources()
    for index in range(count):
        name = f"{parent.name}/{shard_folder(index, count)}"
        placement = {name: 0.001} if name in resources else {}
        actors[name] = actor.options(resources=placement).remote(parent, index, count)
    return actors
