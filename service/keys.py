"""The server's keys, and the expiring links that they sign."""

import base64
import hashlib
import hmac
import time
from collections.abc import Collection as Names
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from crosslens.corpus.errors import InputError
from crosslens.models.settings import Settings

LINK_SECONDS = 3600


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)
    writes: bool = False
    collection: str | None = None
    """The one collection that it opens, or None for all."""

    def opens(self, name: str) -> bool:
        return self.collection in (None, name)

    def sign(self, path: str) -> str:
        """Valid for one to two hours. Links stay the same within an hour, so browsers can cache."""
        return self._signature(path, (int(time.time()) // LINK_SECONDS + 2) * LINK_SECONDS)

    def has_signed(self, path: str, signature: str) -> bool:
        with suppress(ValueError):
            expires = int(signature.partition(".")[0])
            expected = self._signature(path, expires).encode()
            return expires > time.time() and hmac.compare_digest(signature.encode(), expected)
        return False

    def _signature(self, path: str, expires: int) -> str:
        mac = self._mac.copy()
        mac.update(f"{expires} {path}".encode(errors="replace"))
        return f"{expires}.{mac.hexdigest()}"

    @cached_property
    def _mac(self) -> hashlib.blake2s:
        """Keyed BLAKE2 takes a quarter of HMAC's time, and every result has two links."""
        return hashlib.blake2s(key=hashlib.sha256(self.secret).digest(), digest_size=16)


class Keys:
    """`public_secret` signs the links of a server that anyone may read."""

    def __init__(self, settings: Settings, collections: Names[str], public_secret: str) -> None:
        single = ((settings.write_key, True), (settings.api_key, False))
        self._keys = [Key(key.get_secret_value().encode(), writes) for key, writes in single if key]
        for number, entry in enumerate(settings.keys, 1):
            self._keys.append(_parse(entry.get_secret_value(), number, collections))
        if len({(key.secret, key.collection) for key in self._keys}) > len(
            {key.secret for key in self._keys}
        ):
            raise InputError("One key is given for two collections; give each its own.")
        self._keys.sort(key=lambda key: not key.writes)
        self.any_writes = any(key.writes for key in self._keys)
        self.public = None if settings.reading_needs_key else Key(public_secret.encode())

    def presented(self, authorization: str) -> Key | None:
        scheme, _, credentials = authorization.partition(" ")
        secret = credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if scheme.lower() == "basic":
            with suppress(ValueError):
                secret = base64.b64decode(credentials).partition(b":")[2]
        return next((key for key in self._keys if hmac.compare_digest(secret, key.secret)), None)

    def signer(self, path: str, signature: str) -> Key | None:
        """A link is worth what the key that asked for it is, and ends when that key is removed."""
        keys = filter(None, (self.public, *self._keys))
        return next((key for key in keys if key.has_signed(path, signature)), None)


def _parse(entry: str, number: int, collections: Names[str]) -> Key:
    """Errors quote no part of the entry, since any part of a mistyped one may be the secret."""
    access, collection, secret = [*entry.split(":", 2), "", ""][:3]
    if access not in ("read", "write") or not secret:
        form = "read:COLLECTION:KEY or write:COLLECTION:KEY, with * for every collection"
        raise InputError(f"Entry {number} of CROSSLENS_KEYS is not {form}.")
    if collection != "*" and collection not in collections:
        raise InputError(f"Entry {number} of CROSSLENS_KEYS names a collection that is not served.")
    return Key(secret.encode(), access == "write", None if collection == "*" else collection)
