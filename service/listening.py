"""Where the server listens. It imports little, so that a bad address is reported at once."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from crosslens.corpus.errors import InputError
from crosslens.corpus.records import sentence
from crosslens.models.settings import Settings

log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def check_safe_to_listen(settings: Settings) -> None:
    closed = is_loopback(settings.host) or settings.reading_needs_key
    if not (closed or settings.allow_unauthenticated):
        raise InputError(
            f"Listening on {settings.host} would open the pictures to the network: set "
            "CROSSLENS_API_KEY, or pass --allow-unauthenticated."
        )


def announce(names: Iterable[str], settings: Settings, port: int) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("Serving %s at http://%s:%d%s/", ", ".join(names), host, port, settings.root_path)


def bind(settings: Settings) -> socket.socket:
    """Takes the port. Clients are refused until `listen`."""
    check_safe_to_listen(settings)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with _explained(listener, settings):
        listener.bind((settings.host, settings.port))
    return listener


def listen(listener: socket.socket, settings: Settings) -> None:
    """Two servers that start together can both bind a port. Only one can listen on it."""
    with _explained(listener, settings):
        listener.listen()


@contextmanager
def _explained(listener: socket.socket, settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        listener.close()
        where = f"{settings.host}, port {settings.port}"
        advice = " Name another with --port." if error.errno == errno.EADDRINUSE else ""
        raise InputError(f"Cannot listen on {where}: {sentence(error)}{advice}") from None
