"""Join or start a Ray cluster, with nothing reported and nothing needlessly exposed."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from unittest.mock import patch

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence

LOCAL = "local"


def require_ray() -> None:
    if not find_spec("ray"):
        raise InputError("Ray is not installed; add it with: pip install 'crosslens[ray]'")


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Be a driver of the cluster at `address`. "local" starts one, and stops it afterwards.

    Import Ray only inside this. A program that is a driver already stays one, of its own cluster.
    """
    require_ray()
    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    with ExitStack() as connection:
        connection.enter_context(patch.dict(os.environ, settings))
        import ray

        if not ray.is_initialized():
            connection.callback(ray.shutdown)
            if address == LOCAL:
                _start(connection)
            else:
                _join(address)
        yield


def _start(connection: ExitStack) -> None:
    import ray

    # Ray's switch for one machine, despite its name: every server then binds to loopback.
    # Without a token, any other user of this machine could run code as this one.
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    connection.enter_context(patch.dict(os.environ, private))
    connection.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage reports off, this server probes three clouds' metadata
    # addresses, and no setting stops it. Looking for TPUs would probe one more.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(LOCAL, include_dashboard=False, resources={"TPU": 0}, logging_level=logging.ERROR)


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {sentence(error)}") from None
