import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image

from crosslens import Collection, InputError, NotFoundError, Query
from crosslens.corpus.errors import CursorExpiredError
from support import (
    all_pages,
    encoded,
    ids,
    item_ids,
    picture,
    unit_vectors,
    write_embeddings,
    write_files,
)

QUERY = unit_vectors(1, seed=5)[0].tolist()


def test_scores_and_order_equal_exact_search(collection, source):
    vectors = unit_vectors(10_000)
    rare = np.arange(10_000) % 500 == 0
    collection.index(write_embeddings(source, vectors, rare=rare))
    scores = vectors @ QUERY
    for wanted, passing in [(None, np.ones_like(rare)), ({"rare": True}, rare)]:
        best = np.argsort(-np.where(passing, scores, -9))[:10]
        answer = collection.search(vector=QUERY, filter=wanted)
        assert ids(answer) == [f"0-{row}" for row in best]
        assert [each.score for each in answer.results] == pytest.approx(scores[best], abs=1e-3)
    floor = float(np.sort(scores)[-4:-2].mean())
    above = collection.search(vector=QUERY, min_score=floor)
    assert (len(above.results), above.next_cursor) == (3, None)


def test_captions_name_their_picture_and_texts_stand_alone(collection, source):
    collection.index(write_files(source, {"a.png": 1, "a.txt": "first\nsecond"}))
    collection.put("label", text="third")
    found = {
        each.id: (each.text, each.item)
        for each in collection.search(like="a.png", target="text").results
    }
    assert found == {
        "a.png#0": ("first", "a.png"),
        "a.png#1": ("second", "a.png"),
        "label": ("third", None),
    }
    assert set(ids(collection.search(like="a.png#1", target="text"))) == {"a.png#0", "label"}
    assert ids(collection.search(like="a.png")) == []


@pytest.mark.parametrize("others", [0, 400])
def test_thirty_copies_appear_once_each_in_pages_of_ten(collection, source, others):
    files = {f"copy{n}.png": 1 for n in range(30)} | {f"{n}.png": 2 + n for n in range(others)}
    collection.index(write_files(source, files))
    pages = all_pages(collection, image=picture(1), k=10)
    assert [len(page) for page in pages] == [10] * (len(files) // 10)
    assert sorted(name for page in pages for name in page) == sorted(files)


def test_pages_repeat_and_skip_nothing_while_items_change(collection):
    collection.write(put=[{"id": str(n), "image": picture(n)} for n in range(12)])
    order = ids(collection.search(vector=QUERY, k=12))
    first = collection.search(vector=QUERY, k=4)
    collection.delete(order[1], order[5])
    collection.put(order[0], image=picture(int(order[8])))
    collection.compact()
    with Collection(collection.catalogue.folder) as reopened:
        rest = reopened.search(vector=QUERY, k=20, cursor=first.next_cursor)
    assert ids(rest) == [order[4], *order[6:]]


def test_a_wrong_cursor_says_what_is_wrong(collection, tmp_path, tiny_folder):
    collection.write(put=[{"id": str(n), "image": picture(n)} for n in range(2)])
    cursor = collection.search(text="a", k=1).next_cursor
    with pytest.raises(InputError, match="another query"):
        collection.search(text="b", cursor=cursor)
    with pytest.raises(InputError, match="not one that"):
        collection.search(text="a", cursor=cursor[:-8])
    with pytest.raises(CursorExpiredError, match="expired"):
        Collection(tmp_path / "new", model=tiny_folder, create=True).search(text="a", cursor=cursor)


def test_collapsing_near_duplicates_still_returns_k(collection, source):
    vectors = np.repeat(unit_vectors(40), 25, axis=0) + 0.05 * unit_vectors(1000, seed=1)
    collection.index(write_embeddings(source, vectors))
    pages = all_pages(collection, vector=QUERY, collapse=True)
    assert [len(page) for page in pages] == [10] * 4
    assert len({int(name[2:]) // 25 for page in pages for name in page}) == 40


def test_a_combined_query_adds_its_parts_scores(collection):
    collection.write(put=[{"id": str(n), "image": picture(n)} for n in range(8)])

    def scores(**query):
        return np.array(
            [each.score for each in sorted(collection.search(**query).results, key=lambda r: r.id)]
        )

    parts = (
        0.3 * scores(image=picture(9)) + 0.7 * scores(text="red") - 0.2 * scores(text="blue sky")
    )
    whole = scores(
        image=picture(9), text="red", text_weight=0.7, avoid="blue sky", avoid_weight=0.2
    )
    assert whole / np.linalg.norm(whole) == pytest.approx(parts / np.linalg.norm(parts), abs=2e-3)


def test_ids_hold_after_deleting_the_first_and_restarting(collection):
    items = collection.write(put=[{"id": f"p{n}", "image": picture(n)} for n in range(500)])
    collection.delete("p0", "p499")
    with Collection(collection.catalogue.folder) as reopened:
        assert ids(reopened.search(image=picture(1), k=1)) == ["p1"]
        assert "p0" not in ids(reopened.search(image=picture(0), k=500))
        assert reopened.get("p1").number == items[1].number
        assert reopened.put("p499", text="again").number > items[-1].number


def test_a_batch_is_applied_whole_or_not_at_all(collection):
    good = {"id": "good", "text": "fine"}
    with pytest.raises(InputError, match="bad: The file is not"):
        collection.write(put=[good, {"id": "bad", "image": b"no picture"}])
    with pytest.raises(NotFoundError, match="absent"):
        collection.write(put=[good], delete=["absent"])
    assert item_ids(collection) == []


def test_searchers_never_see_half_a_change(collection):
    done = threading.Event()

    def pair(n):
        return [{"id": f"{n}{side}", "image": picture(n), "metadata": {"n": n}} for side in "ab"]

    def search():
        while not done.is_set():
            results = collection.search(vector=QUERY, filter={"n": {"gte": 0}}).results
            assert len(results) == 2 and results[0].metadata["n"] == results[1].metadata["n"]

    collection.write(put=pair(0))
    with ThreadPoolExecutor(4) as pool:
        searchers = [pool.submit(search) for _ in range(4)]
        try:
            for n in range(1, 40):
                collection.write(put=pair(n), delete=[f"{n - 1}a", f"{n - 1}b"])
                if n % 8 == 0:
                    collection.compact()
        finally:
            done.set()
    for searcher in searchers:
        searcher.result()


def test_deleted_content_is_gone_from_answers_at_once_and_from_disk_after_compacting(
    collection, source
):
    write_files(source, {f"{n}.png": n for n in range(200)} | {"0.txt": "a confidential caption"})
    collection.index(source)
    number, thumbnail = collection.get("0.png").number, collection.thumbnail("0.png")
    vector = next(collection.catalogue.folder.glob("vectors-*")).read_bytes()[:128]
    collection.delete(*(f"{n}.png" for n in range(150)))
    assert collection.search(text="a confidential caption", target="text").results == []
    with pytest.raises(NotFoundError):
        collection.thumbnail(number)
    before = collection.search(vector=QUERY, k=50)
    assert collection.compact() > 0
    assert collection.search(vector=QUERY, k=50) == before
    on_disk = b"".join(path.read_bytes() for path in collection.catalogue.folder.iterdir())
    assert not [trace for trace in (b"confidential", thumbnail[-80:], vector) if trace in on_disk]


def test_a_pillow_picture_searches_as_its_file_would(collection, source):
    collection.index(write_files(source, {f"{n}.png": n for n in range(5)}))
    turned = picture(1).transpose(Image.Transpose.ROTATE_90)
    turned.getexif()[ExifTags.Base.Orientation] = 6
    for image in (picture(1), turned, picture(1).convert("RGBA")):
        file = encoded(image, exif=image.getexif())
        assert collection.search(image=image).results == collection.search(image=file).results
        assert collection.search(image=image).results[0].score > 0.999
    unloaded = Image.open(io.BytesIO(encoded(turned, "TIFF", exif=turned.getexif())))
    assert collection.search(image=unloaded).results[0].score > 0.999
    with pytest.raises(InputError, match="HSV"):
        collection.search(image=picture(1).convert("HSV"))


def test_fields_beside_a_query_are_refused_rather_than_ignored(collection):
    for query, fields in ((Query(text="a"), {"k": 1}), ("a dog", {})):
        with pytest.raises(InputError, match="either a Query or its fields"):
            collection.search(query, **fields)


def test_a_tilde_is_the_home_folder_in_every_path(collection, source, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(source, {"a.png": 1})))
    monkeypatch.chdir(source)
    collection.put("a", image="~/a.png")
    assert ids(collection.search(image="~/a.png")) == ["a"]
    with pytest.raises(InputError, match="No such file"):
        collection.search(image="~a.png")
    collection.backup("~/copy")
    collection.split("~/parts", 1)
    assert sorted(path.name for path in source.iterdir()) == ["a.png", "copy", "parts"]
