"""Past the exact limit, against exact search."""

import shutil

import numpy as np
import pytest

from crosslens import Collection
from crosslens.index.filters import Filter
from crosslens.index.shelf_scope import ShelfScope
from support import all_pages, ids, unit_vectors, write_embeddings

COUNT, CLUSTERS = 60_000, 200
VECTORS = unit_vectors(COUNT, clusters=CLUSTERS)
ROWS = np.arange(COUNT)
QUERIES = unit_vectors(100, seed=1, clusters=CLUSTERS)


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny, tiny_folder):
    folder = tmp_path_factory.mktemp("large")
    write_embeddings(folder / "source", VECTORS, row=ROWS, cluster=ROWS % CLUSTERS)
    with Collection(folder / "large", model=tiny_folder, create=True) as collection:
        collection.index(folder / "source")
    return folder


@pytest.fixture
def large(built, tmp_path):
    with Collection(shutil.copytree(built, tmp_path / "copy") / "large") as collection:
        yield collection


def recall(collection, passing, queries=QUERIES, **query):
    found = 0
    for vector in queries:
        best = np.argsort(-np.where(passing, VECTORS @ vector, -9))[:10]
        answer = ids(collection.search(vector=vector.tolist(), **query))
        assert len(answer) == 10 and all(passing[int(name[2:])] for name in answer)
        found += len({f"0-{row}" for row in best} & set(answer))
    return found / 10 / len(queries)


def test_it_tunes_itself_on_every_kind_of_query(large):
    index = large.info().indexes["image"]
    assert index.method == "ivf"
    assert set(index.recall) == {"text", "sketch", "image"}
    assert min(index.recall.values()) >= 0.98
    texts = large.model.backbone.encode_texts([f"unseen query {n * 7919}" for n in range(50)])
    assert recall(large, ROWS >= 0, texts) >= 0.97


@pytest.mark.parametrize(
    ("wanted", "passing"),
    [
        (None, ROWS >= 0),
        ({"row": {"lt": 30_000}}, ROWS < 30_000),
        ({"row": {"lt": 600}}, ROWS < 600),
        ({"row": {"lt": 10}}, ROWS < 10),
        ({"cluster": {"gte": 100}}, ROWS % CLUSTERS >= 100),
    ],
    ids=["all", "half", "few", "just k", "far from every query"],
)
def test_recall_holds_under_filters(large, wanted, passing):
    assert recall(large, passing, filter=wanted) >= 0.98


def test_an_item_counts_once_towards_the_exact_limit_however_many_of_its_tags_pass(large):
    tags = list(range(21))
    large.write(patch=[{"id": f"0-{row}", "metadata": {"tags": tags}} for row in range(1000)])
    with large.views.read() as (db, view):
        selection = ShelfScope(db, view, "image", {"tags": tags})._selection
    assert selection.exact and selection.count == 1000


def test_a_sample_vouches_only_for_filters_that_pass_enough(large):
    large.delete(*(f"0-{row}" for row in range(1000)))
    with large.catalogue.read() as db:
        for wanted in ({"row": {"ne": 5}}, {"cluster": {"lt": 160}}):
            assert Filter(db, wanted).surely_passes(20_001)
        for low in range(0, 40_000, 1000):
            assert not Filter(db, {"row": {"gte": low, "lt": low + 20_000}}).surely_passes(20_001)


def test_deleted_items_never_return_and_pages_never_repeat(large):
    gone = np.argsort(-(VECTORS @ QUERIES[0]))[:900]
    large.delete(*(f"0-{row}" for row in gone))
    assert recall(large, ~np.isin(ROWS, gone)) >= 0.97
    floor = float(np.sort(VECTORS @ QUERIES[0])[-1300])
    pages = all_pages(large, vector=QUERIES[0].tolist(), k=70, min_score=floor)
    found = [name for page in pages for name in page]
    assert len(found) == len(set(found)) > 200


def test_it_extends_for_a_little_growth_and_retunes_for_a_lot(large):
    source = large.catalogue.folder.parent / "source"
    large.move_source("source", source)
    for part, (count, tuned_at) in enumerate([(3000, COUNT), (15_000, COUNT + 18_000)], 1):
        more = unit_vectors(count, seed=part + 10, clusters=CLUSTERS)
        large.index(write_embeddings(source, more, part))
        index = large.info().indexes["image"]
        assert (index.tuned_at, index.vectors) == (tuned_at, large.info().pictures)
        assert ids(large.search(vector=more[5].tolist(), k=1)) == [f"{part}-5"]
    large.index(source, recall=1)
    assert large.info().indexes["image"].method == "exact"


@pytest.mark.parametrize("damage", ["missing", "cut short", "one byte"])
def test_a_damaged_faiss_file_is_rebuilt(large, damage):
    folder = large.catalogue.folder
    [file] = folder.glob("*.faiss")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.unlink()
    if damage != "missing":
        file.write_bytes(data[:1000] if damage == "cut short" else data)
    assert recall(large, ROWS >= 0, QUERIES[:5]) >= 0.96
    large.close()
    [rebuilt] = folder.glob("*.faiss")
    assert rebuilt != file
    with Collection(folder) as reopened:
        assert recall(reopened, ROWS >= 0) >= 0.97
        assert not reopened.views.damaged
