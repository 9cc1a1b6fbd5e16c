import os
import socket

import pytest

import tiny_models
from cluster.comparing import assert_same, write_every_kind
from cluster.harness import attempts_to_leave
from crosslens import Collection, InputError
from crosslens.corpus.object_store import ObjectPath
from support import (
    crosslens,
    encoded,
    item_ids,
    picture,
    server,
    unit_vectors,
    write_embeddings,
    write_files,
)


@pytest.fixture
def twin(tmp_path, tiny_folder):
    with Collection(tmp_path / "twin", model=tiny_folder, create=True) as opened:
        yield opened


@pytest.fixture
def reads(monkeypatch):
    """The names of the objects that have been downloaded, whole or in part."""
    names, read = [], ObjectPath.read_bytes
    monkeypatch.setattr(
        ObjectPath, "read_bytes", lambda path, *part: names.append(path.name) or read(path, *part)
    )
    return names


def test_a_bucket_gives_what_the_same_files_on_disk_do(store, source, collection, twin, tmp_path):
    address = store.upload(write_every_kind(source), "all")
    store.put("all/marked folder/", b"")
    store.put("all-but-not-this/x.png", encoded(picture(9)))
    report, local = collection.index(address + "/"), twin.index(source)
    assert (report.added, report.skipped) == (7, local.skipped)
    assert report.unsupported == local.unsupported == ["notes.pdf"]
    assert collection.info().sources[0].location == address
    assert_same(collection.catalogue.folder, twin.catalogue.folder)
    for item in collection.items():
        assert collection.original(item.number).read() == twin.original(item.number).read()

    other = tiny_models.write_siglip_style(tmp_path / "other", seed=1)
    for each in (collection, twin):
        assert each.refresh(other, force=True).switched
    assert_same(collection.catalogue.folder, twin.catalogue.folder)


def test_a_table_and_embeddings_can_be_sources(store, source, collection):
    table = f"path,text\ns3://{store.bucket}/listed/a.png,one\nb.png,two"
    write_files(source, {"a.png": 1, "b.png": 2, "c.png": 3, "list.csv": table})
    listed = store.upload(source, "listed")
    collection.index(f"{listed}/list.csv")
    assert [item.texts for item in collection.items()] == [["one"], ["two"]]

    vectors = unit_vectors(2)
    write_embeddings(source / "e", vectors, image_path=["/old/c.png", "/old/d.png"])
    collection.index(store.upload(source / "e", "imported"), pictures=listed)
    [best] = collection.search(vector=vectors[0].tolist(), k=1).results
    assert best.id == "imported/old/c.png"
    assert collection.original(best.number).read() == encoded(picture(3))


def test_later_runs_read_only_what_has_changed(store, source, collection, reads):
    address = store.upload(write_files(source, {f"{n}.png": n for n in range(12)}), "changing")
    collection.index(address)
    collection.patch("1.png", {"mine": True})
    reads.clear()
    store.put("changing/0.png", encoded(picture(0)))  # The same bytes, and so the same ETag.
    assert (collection.index(address).unchanged, reads) == (12, [])

    store.put("changing/renamed.png", encoded(picture(1)))
    store.put("changing/2.png", encoded(picture(50, (90, 90))))
    store.delete("changing/1.png")
    store.delete("changing/3.png")
    report = collection.index(address)
    assert (report.renamed, report.updated, report.removed, report.pictures_encoded) == (1, 1, 1, 1)
    assert sorted(reads) == ["2.png", "renamed.png"]
    assert collection.get("renamed.png").metadata["mine"]


def test_a_failing_store_loses_no_item_and_shows_no_key(store, source, collection):
    address = store.upload(write_files(source, {"a.png": 1, "b.png": 2}), "failing")
    collection.index(address)
    store.put("failing/a.png", encoded(picture(3)))
    folder = collection.catalogue.folder
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        failures = {
            "cannot be reached": {"AWS_ENDPOINT_URL": "http://{}:{}".format(*closed.getsockname())},
            "cannot be read: The store denies access": {"AWS_SECRET_ACCESS_KEY": "mistyped"},
            "no S3 credentials": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
            "Skipped a.png: The store denies access": store.variables("lister"),
        }
        said = ""
        for reason, variables in failures.items():
            run = crosslens(
                "index", address, folder, "--prune", env=os.environ | variables, check=False
            )
            assert reason in run.stdout + run.stderr
            assert item_ids(collection) == ["a.png", "b.png"]
            said += run.stdout + run.stderr
    written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    for secret in (each for pair in store.keys.values() for each in pair):
        assert secret not in said and secret.encode() not in written
    assert attempts_to_leave() == 0


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("s3://no-such-bucket/x", "no such bucket"),
        ("s3://pictures/nothing", "no pictures"),
        ("s3://pictures/nothing.csv", "no such bucket or object"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://key:hush/hush@pictures/x", "credentials go in the environment"),
    ],
)
def test_a_bad_address_says_what_is_wrong(store, collection, address, reason):
    with pytest.raises(InputError, match=reason) as raised:
        collection.index(address)
    assert "hush" not in str(raised.value)
    assert not collection.info().sources


def test_a_source_can_move_to_a_bucket_and_be_served_from_there(store, source, collection):
    collection.index(write_every_kind(source))
    address = store.upload(source, "moved")
    originals = {name: (source / name).read_bytes() for name in ("z.png", "a/film.mp4")}
    collection.move_source("photos", address)
    report = collection.index(address)
    assert (report.unchanged, report.pictures_encoded) == (7, 0)
    numbers = {name: collection.get(name).number for name in originals}
    with server(collection.catalogue.folder, "--serve-originals") as client:
        client.base_url = client.base_url.join("/v1/collections/things")
        for name, number in numbers.items():
            assert client.get(f"originals/{number}").content == originals[name]
        assert client.get(f"videos/{numbers['a/film.mp4']}").headers["content-type"] == "video/mp4"
        assert "max-age" in client.get(f"previews/{numbers['z.png']}?v=1").headers["cache-control"]
