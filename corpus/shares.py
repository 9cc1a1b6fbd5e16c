"""Which of a split collection's shards an item belongs to."""

import hashlib
import re

from crosslens.corpus.errors import InputError


def shard_of(item_id: str, count: int) -> int:
    """From 0 to `count` - 1. Split collections rely on this never changing."""
    digest = hashlib.blake2b(item_id.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) % count


def parse_share(share: str) -> tuple[int, int]:
    """The shard's number and the count of shards, from "I/N"."""
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(share))
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"A shard is given as I/N, with I from 0 to N - 1, not as {share!r}.")
    return int(match[1]), int(match[2])
