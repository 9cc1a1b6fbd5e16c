import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from crosslens.corpus import pictures
from crosslens.service import media_cache
from made_videos import scene, stills, write_video
from support import encoded, in_process, picture, write_files

BASE = "/v1/collections/things"


def located(seed=0):
    """A large photo, on its side, that says where it was taken."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "Telltale"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (10, 30, 0), 3: "E", 4: (20, 15, 0)})
    return encoded(picture(seed, (2000, 1500)), "JPEG", exif=exif, xmp=b"Telltale")


def size_of(response):
    return Image.open(io.BytesIO(response.raise_for_status().content)).size


def test_nothing_served_by_default_tells_where_a_picture_was_taken(collection, source):
    sidecar = json.dumps({"exif": json.dumps({"GPS GPSLatitude": "Telltale"})})
    write_files(source, {"a.jpg": located(), "00000_stats.json": "{}"})
    with tarfile.open(source / "00000.tar", "w") as shard:
        members = {"000000001.jpg": located(1), "000000001.json": sidecar}
        shard.add(write_files(source.parent / "members", members), ".")
    collection.index(source)
    collection.put("upload.jpg", image=located(2))
    client = in_process(collection)
    listing = client.get(f"{BASE}/items")
    answers = [listing, client.get(BASE), client.post("/knn-service", json={"text": "a"})]
    items = listing.json()["items"]
    assert len(items) == 3
    for item in items:
        assert item["original"] is None
        assert client.get(f"{BASE}/originals/{item['number']}").status_code == 403
        answers += [client.get(item["thumbnail"]), client.get(item["preview"])]
        assert [size_of(each) for each in answers[-2:]] == [(240, 320), (960, 1280)]
    for telltale in (b"Telltale", b"Exif\0", b"latitude", b"20.25,"):
        assert not any(telltale in answer.content for answer in answers)


def test_an_original_is_decoded_once_for_its_preview_and_never_for_a_thumbnail(
    collection, source, monkeypatch
):
    collection.index(write_files(source, {"a.jpg": located()}))
    decoded, decode = [], pictures._decode
    monkeypatch.setattr(pictures, "_decode", lambda *given: decoded.append(1) or decode(*given))
    client = in_process(collection)
    item = client.get(f"{BASE}/items/a.jpg").json()
    assert size_of(client.get(item["thumbnail"])) and not decoded
    with ThreadPoolExecutor() as pool:
        assert set(map(size_of, pool.map(client.get, [item["preview"]] * 8))) == {(960, 1280)}
    assert len(decoded) == 1
    (source / "a.jpg").unlink()
    assert size_of(client.get(item["preview"])) == (240, 320)
    collection.delete("a.jpg")
    assert client.get(item["preview"]).status_code == 404


def test_links_may_be_cached_since_they_change_with_the_picture(collection):
    client, seen = in_process(collection), []
    for size in ((40, 30), (30, 40)):
        number = collection.put("a", image=picture(0, size)).number
        item = client.get(f"{BASE}/items/a").json()
        for link in (item["thumbnail"], item["preview"]):
            assert link not in seen and size_of(response := client.get(link)) == size
            assert response.headers["cache-control"] == "private, max-age=3600"
            seen.append(link)
    assert "no-cache" in client.get(f"{BASE}/thumbnails/{number}").headers["cache-control"]


def test_originals_once_turned_on_are_items_own_files_only(collection, source, tmp_path):
    collection.index(write_files(source, {"é a.jpg": located(), "b.png": 1, "notes.md": "private"}))
    collection.put("page.html", image=picture(2))
    collection.put(
        "notes.md", text="names a file", metadata={"image_path": str(source / "notes.md")}
    )
    client = in_process(collection, serve_originals=True)
    items = {each["id"]: each for each in client.get(f"{BASE}/items").json()["items"]}
    photo = client.get(items["é a.jpg"]["original"])
    assert (photo.content, photo.headers["content-type"]) == (located(), "image/jpeg")
    upload = client.get(items["page.html"]["original"])
    assert size_of(upload) and upload.headers["content-type"] == "application/octet-stream"
    for name in (items["notes.md"]["number"], "notes.md", "..%2Fnotes.md", 99):
        assert client.get(f"{BASE}/originals/{name}").status_code in (404, 422)
    (source / "b.png").unlink()
    (source / "b.png").symlink_to(write_files(tmp_path, {"key": "private"}) / "key")
    assert client.get(items["b.png"]["original"]).status_code == 404
    assert client.get("/page/..%2Fapp.py").status_code == 404


def test_a_video_plays_from_a_copy_without_its_position(collection, source):
    write_video(
        source / "a.mp4", stills([scene(1), scene(2)], 2), metadata={"location": "+10+020/"}
    )
    assert b"loci" in (source / "a.mp4").read_bytes()
    collection.index(source)
    client = in_process(collection, api_key="r")
    [early], [late] = (
        client.post(
            f"{BASE}/search",
            files={"image": encoded(each)},
            data={"target": "video"},
            auth=("", "r"),
        ).json()["results"]
        for each in (scene(1), scene(2))
    )
    assert client.get(early["thumbnail"]).content != client.get(late["thumbnail"]).content
    clip = {"files": {"video": (source / "a.mp4").read_bytes()}, "data": {"target": "video"}}
    assert client.post(f"{BASE}/search", **clip, auth=("", "r")).json()["results"][0]["video"]
    whole = client.get(late["video"])
    assert whole.headers["content-type"] == "video/mp4" and b"loci" not in whole.content
    with av.open(io.BytesIO(whole.content)) as copy:
        assert "location" not in copy.metadata and len(list(copy.decode(video=0))) == 100
    part = client.get(late["video"], headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, whole.content[100:200])
    assert client.get(late["video"].partition("?")[0]).status_code == 401


def test_duplicates_are_remembered_until_the_collection_changes(collection, monkeypatch):
    runs, find = [], collection.duplicates
    monkeypatch.setattr(collection, "duplicates", lambda **given: runs.append(1) or find(**given))
    client, photo = in_process(collection), scene(1)
    collection.put("a", image=photo)
    for _ in range(2):
        assert client.get(f"{BASE}/duplicates").json()["pictures"] == []
    collection.put("b", image=encoded(photo, "JPEG"))
    [group] = client.get(f"{BASE}/duplicates").json()["pictures"]
    assert sorted(group["ids"]) == ["a", "b"] and len(runs) == 2


@given(st.lists(st.integers(1, 6), max_size=30))
def test_the_cache_keeps_the_latest_files_that_fit(sizes):
    cache, expected = media_cache.MediaCache(10), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(media_cache, "GRACE_SECONDS", 0)
        for size in sizes:
            copy = cache.make(str(size), lambda path, n=size: str(path.write_bytes(bytes(n))))
            expected = [each for each in expected if each != size] + [size]
            while sum(expected) > 10:
                expected.pop(0)
            assert {each.stat().st_size for each in copy.path.parent.iterdir()} == set(expected)
