"""Join or start a Ray cluster, with nothing reported and nothing needlessly exposed."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence

LOCAL = "local"
_TOKEN = secrets.token_hex(32)  # Ray reads it once in a process, however many clusters that starts.


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError("Ray is not installed; add it with: pip install 'crosslens[ray]'")


@contextmanager
def connect(address: str, worker_logs: bool = True) -> Iterator[None]:
    """Be a driver of the cluster at `address`. "local" starts one, and stops it afterwards.

    Import Ray only inside this. A program that is a driver already stays one, of its own cluster.
    With `worker_logs`, Ray copies its workers' output to this process's.
    """
    require_ray()
    with ExitStack() as connection:
        # Under `uv run`, Ray would upload the working folder to the cluster.
        connection.enter_context(
            _environment(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
        )
        import ray

        if not ray.is_initialized():
            connection.callback(ray.shutdown)
            if address == LOCAL:
                _start(connection, worker_logs)
            else:
                _join(address, worker_logs)
        yield


def _start(connection: ExitStack, worker_logs: bool) -> None:
    from unittest.mock import patch  # Slow to import.

    # Ray's switch for one machine, despite its name: every server then binds to loopback.
    # Without a token, any other user of this machine could run code as this one.
    connection.enter_context(
        _environment(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        )
    )
    connection.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage reports off, this server probes three clouds' metadata
    # addresses, and no setting stops it. Looking for TPUs would probe one more.
    with patch("ray._private.node.Node.start_api_server"):
        _init(LOCAL, log_to_driver=worker_logs, include_dashboard=False, resources={"TPU": 0})


def _join(address: str, worker_logs: bool) -> None:
    import ray

    if not (match := re.fullmatch(r"auto|\[?([^/]+?)\]?:([0-9]{1,5})", address)):
        raise InputError(f"A Ray cluster is HOST:PORT, 'auto' or 'local', not {address!r}.")
    try:
        if match[1]:  # Ray itself would try for many minutes.
            socket.create_connection((match[1], int(match[2])), timeout=10).close()
        _init(address, log_to_driver=worker_logs)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {sentence(error)}") from None


def _init(address: str, **options: Any) -> None:
    import ray

    # As a client's job: any other lets workers import stray modules from the working folder.
    job = ray.job_config.JobConfig(_client_job=True)
    ray.init(address, job_config=job, logging_level=logging.ERROR, **options)


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)
