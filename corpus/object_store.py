"""S3-compatible storage, through fsspec. Credentials are the environment's, and stay there."""

import io
import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, NamedTuple

from crosslens.corpus.errors import CrosslensError, InputError

SCHEME = "s3://"
REQUESTS_AT_ONCE = 16
_READ_AHEAD = 4 << 20
_connecting = threading.Lock()


class UnreachableError(CrosslensError):
    """The whole store fails, so trying the next object would only waste time."""


class Listed(NamedTuple):
    name: str
    size: int
    etag: str


@dataclass(frozen=True)
class ObjectPath:
    """An object or a prefix. A missing or forbidden one raises OSError, as a file would."""

    key: str
    """With the bucket first, and no slash last."""

    def __str__(self) -> str:
        return SCHEME + self.key

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(f"{self.key}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(posixpath.dirname(self.key))

    def listing(self) -> list[Listed]:
        """Every object under this prefix, named from there, at a thousand a request."""
        with _store() as store:
            # With a prefix of its own, `find` builds no tree of folders in memory.
            bucket, _, prefix = f"{self.key}/".partition("/")
            found = store.find(bucket, prefix=prefix, detail=True)
        return [_listed(name[len(self.key) + 1 :], each) for name, each in found.items()]

    def described(self) -> Listed:
        with _store() as store:
            found = store.info(self.key)
        if found["type"] != "file":
            raise FileNotFoundError("There is no such object.")
        return _listed(self.name, found)

    def read_bytes(self, start: int | None = None, end: int | None = None) -> bytes:
        with _store() as store:
            return store.cat_file(self.key, start=start, end=end, max_concurrency=1)

    def reader(self, size: int) -> BinaryIO:
        return io.BufferedReader(_Ranges(self, size), _READ_AHEAD)


class _Ranges(io.RawIOBase):
    """Unlike fsspec's own file, this raises the errors of `_store` inside other libraries."""

    def __init__(self, path: ObjectPath, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = self._path.read_bytes(self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _listed(name: str, details: dict[str, Any]) -> Listed:
    return Listed(name, details["size"], details["ETag"].strip('"'))


@contextmanager
def _store() -> Iterator[Any]:
    """Errors are put in our own words, since a server's may quote the access key."""
    try:
        from aiohttp import ClientError
        from botocore.exceptions import BotoCoreError, NoCredentialsError
        from s3fs import S3FileSystem
    except ImportError:
        raise InputError(
            "Reading s3:// needs an extra; add it with: pip install 'crosslens[s3]'"
        ) from None
    try:
        with _connecting:
            store = _connected(S3FileSystem)
        yield store
    except FileNotFoundError:
        raise FileNotFoundError("There is no such bucket or object.") from None
    except PermissionError:
        raise PermissionError("The store denies access.") from None
    except NoCredentialsError:
        raise UnreachableError(
            "There are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_PROFILE."
        ) from None
    except (OSError, ValueError, BotoCoreError, ClientError) as error:
        answer = getattr(error.__cause__, "response", None) or {}
        code = answer.get("Error", {}).get("Code") or type(error).__name__
        if code == "InvalidRange":
            raise OSError("The object has shrunk since it was listed.") from None
        raise UnreachableError(f"The S3 store cannot be reached or used ({code}).") from None


@cache
def _connected(file_system: Any) -> Any:
    from aiobotocore.session import AioSession

    session = AioSession()
    # Left alone, botocore asks EC2's metadata address whenever it finds no other credentials.
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        session.get_component("credential_provider").remove("iam-role")
    config = {"max_pool_connections": 2 * REQUESTS_AT_ONCE, "retries": {"mode": "standard"}}
    store = file_system(session=session, use_listings_cache=False, config_kwargs=config)
    store.connect()
    return store
