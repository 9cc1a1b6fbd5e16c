import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import tiny_models
from cluster.comparing import assert_same, write_every_kind
from cluster.harness import attempts_to_leave, kill_tree, ray_cluster
from crosslens import Collection
from support import crosslens_json, eventually, write_files

# Once the source is scanned, a picture becomes a pipe, at which a worker then waits.
_RUN_WITH_TRAP = """
import os, sys
from crosslens.cli.main import main
from crosslens.index.sync import Run
trap = sys.argv.pop(1)
def apply(*given, apply=Run.apply):
    os.rename(trap, trap + ".real")
    os.mkfifo(trap)
    apply(*given)
Run.apply = apply
main()
"""
_RUN_WITH_REFRESH = """
import sys
from crosslens import Collection
source, folder, *models = sys.argv[1:]
def refresh(done, total):
    if done and models:
        Collection(folder).refresh(models.pop(), force=True)
print(Collection(folder).index(source, ray="local", progress=refresh).added)
"""


@pytest.fixture(scope="module")
def cluster(store):
    """The head does no work, so that any node that does can be lost."""
    with ray_cluster(0, 1, 1) as started:
        yield started


@pytest.fixture
def twin(tmp_path, tiny_folder):
    with Collection(tmp_path / "twin", model=tiny_folder, create=True) as opened:
        yield opened


def test_a_cluster_that_reads_a_bucket_builds_what_a_local_run_does(
    store, cluster, source, collection, twin
):
    folder = collection.catalogue.folder
    command = ["index", store.upload(write_every_kind(source), "all"), folder]
    report = crosslens_json(*command, "--ray", cluster.address)
    assert report["skipped"] == twin.index(source).skipped
    assert_same(folder, twin.catalogue.folder)

    (source / "z.png").rename(source / "renamed.png")
    store.delete("all/z.png")
    shutil.copy(source / "a/film.mp4", source / "copy.mp4")
    write_files(source, {"copy.png": 2, "new.png": 20, "new.txt": "a bee\nunheard of"})
    store.upload(source, "all")
    report, local = crosslens_json(*command, "--ray", cluster.address), twin.index(source)
    assert (report["pictures_encoded"], report["texts_encoded"], report["renamed"]) == (1, 1, 1)
    assert report["added"] == local.added == 3
    assert_same(folder, twin.catalogue.folder)
    assert attempts_to_leave() == 0


def caught(cluster, trap):
    """The node and the worker that wait at the pipe, which is the picture again on return."""

    def opened():
        with suppress(OSError):
            return trap.is_fifo() and os.open(trap, os.O_WRONLY | os.O_NONBLOCK)

    def holder():
        for node in cluster.nodes:
            for worker in cluster.workers("PrepareWorker", node):
                with suppress(OSError):
                    if any(
                        fd.readlink() == trap for fd in Path(f"/proc/{worker.pid}/fd").iterdir()
                    ):
                        return node, worker

    pipe = eventually(opened, 180)
    node, worker = eventually(holder)
    worker.suspend()
    os.close(pipe)
    trap.with_suffix(".png.real").replace(trap)
    return node, worker


@pytest.mark.parametrize("lost", ["worker", "node"])
def test_no_item_is_lost_or_doubled_by_a_death(cluster, source, collection, twin, lost):
    write_files(source, {f"{n:03}.png": n for n in range(100)})
    folder, trap = collection.catalogue.folder, source / "050.png"
    command = [sys.executable, "-P", "-c", _RUN_WITH_TRAP, trap, "index", source, folder]
    command += ["--json", "--ray", cluster.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        try:
            node, worker = caught(cluster, trap)
            worker.kill() if lost == "worker" else kill_tree(node)
            report = json.loads(run.communicate(timeout=180)[0])
        finally:
            run.kill()
    assert (report["added"], report["updated"], report["unchanged"]) == (100, 0, 0)
    twin.index(source)
    assert_same(folder, twin.catalogue.folder)


def test_a_local_cluster_follows_a_refresh_and_imports_nothing_stray(
    tmp_path, source, collection, twin
):
    other = tiny_models.write_siglip_style(tmp_path / "other", seed=1)
    for each in (collection, twin):
        each.index(write_files(source, {"first.png": 100}))
    write_files(source, {f"{n:02}.png": n for n in range(40)})
    write_files(tmp_path / "here", {"openvino.py": "raise SystemExit('A stray module ran.')"})
    folder = collection.catalogue.folder
    command = [sys.executable, "-P", "-c", _RUN_WITH_REFRESH, source, folder, other]
    env = os.environ | {"RAY_worker_niceness": "0"}
    run = subprocess.run(command, cwd=tmp_path / "here", env=env, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("40\n", "")
    twin.refresh(other, force=True)
    twin.index(source)
    assert_same(folder, twin.catalogue.folder)
    assert attempts_to_leave() == 0
