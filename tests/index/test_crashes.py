"""Real processes, killed at random moments or run out of space."""

import random
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from crosslens import Collection
from support import COMMAND, crosslens, ids, item_ids, picture, write_files

WRITER = """
import itertools, sys
from crosslens import Collection
from support import picture

collection = Collection(sys.argv[1])
for n in itertools.count(int(sys.argv[2])):
    item = {"image": picture(n), "text": str(n)}
    collection.write(put=[{"id": f"{n}{side}", **item} for side in "ab"])
    collection.delete(f"{n}b")
    print(n, flush=True)
    if n % 3 == 0:
        collection.compact()
"""


def start_writer(collection, first, **options):
    command = [sys.executable, "-c", WRITER, collection.catalogue.folder, str(first)]
    tests = Path(__file__).parents[1]
    return subprocess.Popen(command, cwd=tests, stdout=subprocess.PIPE, text=True, **options)


def check_acknowledged(folder, acknowledged):
    with Collection(folder) as reopened:
        present = set(item_ids(reopened))
        assert {f"{n}a" for n in acknowledged} <= present
        assert not {f"{n}b" for n in acknowledged} & present
        assert set(ids(reopened.search(text="x", k=10_000))) == present
        for name in sorted(present, key=lambda name: int(name[:-1]))[-6:]:
            own = reopened.search(image=picture(int(name[:-1])), k=2, min_score=0.9995)
            assert name in ids(own)
        with reopened.catalogue.read() as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_kills_at_random_moments_lose_no_acknowledged_write(collection):
    collection.close()
    moments, acknowledged = random.Random(0), []
    for attempt in range(20):
        with start_writer(collection, 1000 * attempt) as writer:
            acknowledged.append(int(writer.stdout.readline()))
            time.sleep(moments.uniform(0, 0.3))
            writer.kill()
            acknowledged += map(int, writer.stdout.read().split())
        check_acknowledged(collection.catalogue.folder, acknowledged)


@pytest.mark.parametrize("room", [200_000, 330_000, 600_000])
def test_running_out_of_space_loses_no_acknowledged_write(collection, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    collection.close()
    writer = start_writer(collection, 1, stderr=subprocess.PIPE, preexec_fn=limit)
    output, errors = writer.communicate(timeout=120)
    assert "StorageError" in errors.splitlines()[-1]
    check_acknowledged(collection.catalogue.folder, list(map(int, output.split())))
    collection.put("later", text="there is room again")


def test_it_opens_on_a_disk_with_no_byte_free(tmp_path, source, tiny, tiny_folder):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    try:
        crosslens("index", write_files(source, {"a.png": 1}), disk / "c", "--model", tiny_folder)
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(1 << 20))
        assert "a.png" in crosslens("search", disk / "c", "--text", "x").stdout
        more = write_files(source, {f"{n}.png": n for n in range(200)})
        assert "full" in crosslens("index", more, disk / "c", check=False).stderr
        (disk / "ballast").unlink()
        assert "200 added" in crosslens("index", more, disk / "c").stdout
    finally:
        subprocess.run(["umount", disk], check=True)


def test_a_killed_build_resumes_where_it_was(collection, source):
    write_files(source, {f"{n}.png": n for n in range(6000)})
    command = [*COMMAND, "index", source, collection.catalogue.folder]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as build:
        while not collection.page(limit=1).items:
            assert build.poll() is None
            time.sleep(0.01)
        build.kill()
    kept = collection.info().items
    report = collection.index(source)
    assert (report.unchanged, report.pictures_encoded) == (kept, 6000 - kept)
    assert ids(collection.search(image=picture(0), k=1)) == ["0.png"]


def test_a_backup_of_a_live_collection_is_one_moment_of_it(collection, tmp_path):
    acknowledged = []
    with start_writer(collection, 0) as writer:
        acknowledged.append(int(writer.stdout.readline()))
        reader = threading.Thread(
            target=lambda: [acknowledged.append(int(n)) for n in writer.stdout]
        )
        reader.start()
        try:
            for copy in ("first", "second", "third"):
                before = list(acknowledged)
                crosslens("backup", collection.catalogue.folder, tmp_path / copy)
                check_acknowledged(tmp_path / copy, before)
        finally:
            writer.kill()
            reader.join()
