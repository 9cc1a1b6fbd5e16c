"""Shards against the collection that they were split from. Calls are pickled, as Ray does."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosslens import Collection, InputError, NotFoundError, Query
from crosslens.corpus.errors import BusyError
from crosslens.index.shard import Shard
from crosslens.index.sharded import ShardedCollection
from crosslens.models.settings import load_settings
from made_bundles import write_bundle
from made_videos import scene, stills, write_video
from support import crosslens, encoded, picture, write_files

COUNT = 3


def joined(parent, heard=None):
    def send(shard, *call):
        outcome = pickle.dumps(shard.answer(*pickle.loads(pickle.dumps(call))))
        if heard is not None:
            heard.append((call[0], pickle.loads(outcome)))
        return partial(pickle.loads, outcome)

    shards = [partial(send, Shard(parent, index, COUNT)) for index in range(COUNT)]
    return ShardedCollection(parent.name, shards, load_settings())


@pytest.fixture(scope="module")
def both(tmp_path_factory, tiny, tiny_folder):
    folder = tmp_path_factory.mktemp("shards")
    # Some pictures are there twice, so that scores tie across shards.
    files = {f"{n % 4}/{n}.png": n % 230 for n in range(260)}
    files |= {f"{n % 4}/{n}.txt": f"caption {n % 20}\nmore {n}" for n in range(40)}
    for n in range(5):
        write_video(folder / f"photos/{n}.mp4", stills(map(scene, range(n, n + 3)), 1, 10), 10)
    with Collection(folder / "whole", model=tiny_folder, create=True) as whole:
        whole.index(write_files(folder / "photos", files))
        whole.patch("0/0.png", {"rare": 1})
        whole.patch("1/1.png", {"rare": "text"})
        crosslens("split", folder / "whole", folder / "parts", "--shards", COUNT)
        yield whole, joined(folder / "parts")


def pages(collection, fields):
    answers = [collection.search(Query(**fields))]
    while (cursor := answers[-1].next_cursor) and len(answers) < 5:
        answers.append(collection.search(Query(**fields, cursor=cursor)))
    without = {"next_cursor": True, "results": {"__all__": {"number"}}}
    return [answer.model_dump(exclude=without) for answer in answers]


@settings(max_examples=80)
@given(
    st.sampled_from(
        [
            {"text": "caption 3"},
            {"image": encoded(picture(7)), "text": "red"},
            {"sketch": [[[0, 9, 9, 0], [0, 0, 9, 5]]]},
            *({"like": name} for name in ("1/5.png", "2/6.png#1", "3.mp4")),
        ]
    ),
    st.fixed_dictionaries(
        {"target": st.sampled_from(["image", "text", "video"]), "k": st.sampled_from([1, 7, 90])},
        optional={
            "collapse": st.booleans(),
            "min_score": st.floats(-0.1, 0.9),
            "filter": st.sampled_from(
                [{"folder": ["1", ""]}, {"rare": 1}, {"rare": {"ne": "text"}}]
            ),
        },
    ),
)
def test_pages_equal_those_of_one_collection(both, asked, options):
    assert pages(both[1], asked | options) == pages(both[0], asked | options)


def test_first_pages_ask_no_more_than_they_must(both):
    parts = joined(both[0].catalogue.folder.with_name("parts"), heard := [])
    sketch = Query(sketch=[[[0, 9, 9, 0], [0, 0, 9, 5]]])
    first = parts.search(sketch)
    heard.clear()
    assert parts.search(sketch) == first
    assert [each for each in heard if each[0] != "rank"] == [("statistics", None)]
    heard.clear()
    parts.search(Query(text="a"))
    assert [method for method, _ in heard] == ["rank"] * COUNT


def test_items_and_descriptions_are_those_of_one_collection(both):
    whole, parts = both
    same = {"items", "pictures", "texts", "videos", "fields", "model"}
    assert parts.info().model_dump(include=same) == whole.info().model_dump(include=same)
    listed, cursor = [], "0"
    while cursor:
        page = parts.page(filter={"rare": {"ne": 1}}, limit=17, cursor=cursor)
        listed, cursor = listed + [item.id for item in page.items], page.next_cursor
    assert listed == [item.id for item in whole.items({"rare": {"ne": 1}})]
    item = parts.get("2/6.png")
    assert parts.numbered([item.number, 10**6]) == [item]
    assert parts.thumbnail(item.number) == whole.thumbnail(item.id)
    assert parts.original(item.number).read() == encoded(picture(6))
    with pytest.raises(NotFoundError):
        parts.search(Query(like="absent"))
    for wanted, message in (({"absent": 1}, "No item has a field"), ({"rare": True}, "is not")):
        with pytest.raises(InputError, match=message):
            parts.search(Query(text="a", filter=wanted))


def test_shards_follow_their_source_and_never_mix_models(collection, tiny, source, tmp_path):
    collection.index(write_files(source, {f"{n}.png": n for n in range(9)}))
    collection.split(tmp_path / "parts", COUNT)
    parts, shards = joined(tmp_path / "parts"), sorted((tmp_path / "parts").iterdir())
    write_files(source, {f"{n}.png": n for n in range(9, 20)})
    write_files(source, {"metadata.csv": "file_name,new\n15.png,1"})
    bundle = write_bundle(tmp_path / "bundle", tiny, 0.5)
    for folder in shards:
        with Collection(folder) as shard:
            shard.index(source)
    assert parts.info().items == 20
    assert [each.id for each in parts.search(Query(text="a", filter={"new": 1})).results] == [
        "15.png"
    ]
    for folder in shards:
        with Collection(folder) as shard:
            shard.refresh(bundle, force=True)
        if folder != shards[-1]:
            with pytest.raises(BusyError, match="different models"):
                parts.search(Query(text="a"))
    collection.index(source)
    collection.refresh(bundle, force=True)
    ours, theirs = (
        [r.score for r in each.search(Query(text="a")).results] for each in (parts, collection)
    )
    assert np.allclose(ours, theirs, atol=1e-3)


def test_a_frame_is_timed_alike(both):
    for seed in (0, 6):
        fields = {"image": encoded(scene(seed)), "target": "video"}
        assert pages(both[0], fields) == pages(both[1], fields)
