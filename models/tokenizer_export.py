"""Save open_clip's tokenizer as a `tokenizers` file, which loads quickly and without torch."""

import json
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.models.inputs import TextInput

Merge = tuple[str, ...]


def export_tokenizer(tokenizer: Any, texts: list[str], file: Path) -> TextInput | None:
    """None unless the saved tokenizer gives the same ids for `texts` as open_clip's."""
    backend = getattr(getattr(tokenizer, "tokenizer", None), "backend_tokenizer", None)
    clean = tokenizer.clean_fn.__name__.removeprefix("_clean_")
    if backend is None or clean not in ("canonicalize", "lower", "whitespace"):
        return None
    document = json.loads(backend.to_str())
    model = document["model"]
    if "merges" in model and not (
        model["continuing_subword_prefix"] or model["end_of_word_suffix"]
    ):
        model["merges"] = reachable_merges(list(map(tuple, model["merges"])))
    file.write_text(json.dumps(document, ensure_ascii=False, separators=(",", ":")), "utf-8")
    text = TextInput(pad_id=tokenizer.pad_token_id or 0, clean=clean)
    tokenize = text.load(file, tokenizer.context_length)
    return text if np.array_equal([tokenize(each)[0] for each in texts], tokenizer(texts)) else None


def reachable_merges(merges: list[Merge]) -> list[Merge]:
    """Drop the merges that can never apply: over half of them, and of a server's wait to load.

    Vocabularies converted from SentencePiece list every way to split a token. But wherever a token
    forms, it forms by the same steps as from its own characters alone.
    """
    ranks = {merge: rank for rank, merge in enumerate(merges)}

    def last_step(token: str) -> Merge | None:
        parts = list(token)
        while len(parts) > 2:
            rank, at = min(
                (ranks.get(pair, math.inf), at) for at, pair in enumerate(pairwise(parts))
            )
            if rank == math.inf:
                return None
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return tuple(parts)

    steps = {token: last_step(token) for token in set(map("".join, merges))}
    return [merge for merge in merges if steps["".join(merge)] in (merge, None)]
