from collections import Counter

import pytest

from crosslens import Collection, InputError
from crosslens.corpus.shares import shard_of
from support import item_ids, write_files


def test_shares_are_even_and_never_change():
    assert [shard_of(name, 1000) for name in ("a.png", "é/ü.jpg", "")] == [982, 962, 876]
    counts = Counter(shard_of(f"{n}.jpg", 4) for n in range(4000))
    assert sorted(counts) == [0, 1, 2, 3] and min(counts.values()) > 900


def test_shards_divide_every_source_and_remember_their_share(tmp_path, source, tiny, tiny_folder):
    write_files(source, {f"{n}.png": n for n in range(12)})
    phone = write_files(tmp_path / "phone", {f"{n}.png": 20 + n for n in range(12)})
    shards = [Collection(tmp_path / str(n), model=tiny_folder, create=True) for n in range(3)]
    for number, shard in enumerate(shards):
        for each in (source, phone):
            shard.index(each, shard=f"{number}/3")
    write_files(source, {f"{n}.png": n for n in range(12, 16)})
    names = [f"{n}.png" for n in range(16)] + [f"phone/{n}.png" for n in range(12)]
    for number, shard in enumerate(shards):
        shard.index(source)
        assert item_ids(shard) == sorted(name for name in names if shard_of(name, 3) == number)


def test_narrowing_a_share_waits_for_prune(collection, source):
    collection.index(write_files(source, {f"{n}.png": n for n in range(12)}))
    assert collection.index(source, shard="0/2").kept
    assert len(item_ids(collection)) == 12
    collection.index(source, prune=True)
    assert {shard_of(name, 2) for name in item_ids(collection)} == {0}


@pytest.mark.parametrize("share", ["2/2", "0/0", "-1/2", "1", "a/b", "1/2/3", ""])
def test_a_malformed_share_is_refused(collection, source, share):
    with pytest.raises(InputError, match="I/N"):
        collection.index(write_files(source, {"a.png": 1}), shard=share)
