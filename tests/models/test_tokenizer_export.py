from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from crosslens.models.tokenizer_export import reachable_merges

TOKENS = ["".join(letters) for size in range(1, 5) for letters in product("ab", repeat=size)]
MERGES = [(token[:at], token[at:]) for token in TOKENS for at in range(1, len(token))]


@given(st.permutations(MERGES), st.lists(st.text("ab", max_size=30), min_size=10))
def test_dropping_unreachable_merges_changes_no_tokens(merges, texts):
    kept, vocabulary = reachable_merges(merges), {token: id for id, token in enumerate(TOKENS)}
    assert len(kept) < len(merges) / 2
    whole, pruned = (Tokenizer(models.BPE(vocabulary, each)) for each in (merges, kept))
    assert [pruned.encode(text).ids for text in texts] == [whole.encode(text).ids for text in texts]
