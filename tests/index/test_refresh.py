import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiny_models
from crosslens import Collection, InputError, ModelError, NotFoundError
from crosslens.index.contents import content_hash
from crosslens.index.generations import read_generation
from made_bundles import write_bundle
from made_videos import scene, stills, write_video
from support import (
    COMMAND,
    crosslens,
    encoded,
    ids,
    picture,
    unit_vectors,
    write_embeddings,
    write_files,
)


@pytest.fixture
def paired(collection, tmp_path):
    """A collection whose captions find their pictures."""
    vectors = unit_vectors(120)
    texts, captions = vectors + 0.5 * unit_vectors(120, 1), [f"caption {n}" for n in range(120)]
    collection.index(write_embeddings(tmp_path / "pairs", vectors, 0, texts, caption=captions))
    return collection


@pytest.fixture(scope="session")
def other_backbone(tmp_path_factory):
    return tiny_models.write_siglip_style(tmp_path_factory.mktemp("other"), seed=1)


def assert_scores_are_the_live_models(collection, pictures):
    """Every picture is found, with the score that the live model gives it from its pixels."""
    model = collection.model
    vectors = model.backbone.encode_pictures(list(pictures.values()))
    query = model.query("text", "image", model.backbone.encode_texts(["words"]))[0]
    expected = dict(zip(pictures, model.gallery("image", vectors) @ query, strict=True))
    found = {each.id: each.score for each in collection.search(text="words", k=1000).results}
    assert found == pytest.approx(expected, abs=4e-3)


def test_a_harmless_bundle_goes_live_and_a_harmful_one_is_refused(paired, tiny, tmp_path):
    folder, harmful = paired.catalogue.folder, write_bundle(tmp_path / "harmful", tiny, 5)
    run = crosslens("refresh", folder, "--model", harmful, check=False)
    assert run.returncode == 1 and "worse at text to image" in run.stderr
    assert all(word in run.stdout for word in ("held-out", "generic", "sketch to image"))
    assert paired.model.bundle is None

    report = paired.refresh(write_bundle(tmp_path / "harmless", tiny, 1e-6))
    assert report.switched and {each.verdict for each in report.comparison.findings} == {"no loss"}
    assert paired.model.id.bundle.name.endswith("harmless")
    assert not paired.refresh(tmp_path / "harmless").switched
    assert paired.refresh(harmful, force=True).switched


def test_a_few_labelled_pictures_do_not_hide_the_rest(collection, tiny, tmp_path):
    vectors, names = unit_vectors(90), ["x/a", "x/b", "y/a", "y/b", *map(str, range(86))]
    folder = write_embeddings(tmp_path / "e", vectors, 0, vectors, image_path=names, caption=names)
    collection.index(folder)
    found = collection.refresh(write_bundle(tmp_path / "b", tiny, 5, classes=["x"])).comparison
    [line] = [
        each
        for each in found.findings
        if (each.queries, each.route, each.metric) == ("unseen-class", "text to image", "MRR")
    ]
    assert (line.pictures, line.old, line.verdict) == (88, 100, "worse")


def test_a_kind_of_query_that_would_change_must_be_tried(paired, tiny, tmp_path):
    report = paired.refresh(write_bundle(tmp_path / "b", tiny, 1e-6, routes=["image>image"]))
    assert not report.switched and "image to image search would change" in report.objection


def test_with_too_little_to_compare_on_it_waits(collection, tiny, source, tmp_path):
    files = {f"{n}.png": n for n in range(40)} | {f"{n}.txt": f"number {n}" for n in range(40)}
    collection.index(write_files(source, files))
    trained = [content_hash("image", encoded(picture(n))) for n in range(20)]
    bundle = write_bundle(tmp_path / "bundle", tiny, 1e-6, trained)
    for check in (None, source):
        report = collection.refresh(bundle, check=check)
        assert not report.switched and "too little" in report.objection
    run = crosslens("refresh", collection.catalogue.folder, "--model", bundle, check=False)
    assert "too little" in run.stderr and not run.stdout
    more = {f"{n}.png": n for n in range(50, 90)} | {f"{n}.txt": f"n{n}" for n in range(50, 90)}
    assert collection.refresh(bundle, check=write_files(tmp_path / "more", more)).switched


def test_the_same_backbone_needs_no_files_and_rollback_keeps_later_writes(
    collection, tiny, source, tmp_path
):
    pictures = {f"{n}.png": picture(n) for n in range(12)}
    collection.index(write_files(source, {f"{n}.png": n for n in range(12)}))
    cursor = collection.search(text="words", k=2).next_cursor
    shutil.rmtree(source)
    with pytest.raises(NotFoundError, match="no earlier model"):
        collection.rollback()
    for seed in (1, 2):
        bundle = write_bundle(tmp_path / "bundle", tiny, 0.5, seed=seed)
        assert not collection.refresh(bundle, force=True).degraded
    shutil.rmtree(bundle)
    with pytest.raises(InputError, match="expired"):
        collection.search(text="words", k=2, cursor=cursor)

    for step, number in ((collection.compact, 50), (lambda: None, 51)):
        pictures[str(number)] = picture(number)
        collection.put(str(number), image=picture(number), text="a caption")
        collection.delete(gone := next(iter(pictures)))
        del pictures[gone]
        step()
        before = collection.model.id
        crosslens("rollback", collection.catalogue.folder)
        assert collection.model.id != before
        assert_scores_are_the_live_models(collection, pictures)
    collection.backup(tmp_path / "copy")
    with Collection(tmp_path / "copy") as copy:
        copy.rollback()
        assert_scores_are_the_live_models(copy, pictures)
    assert len(list((tmp_path / "copy").glob("bundle-*"))) == 2


def test_a_new_backbone_names_what_it_cannot_encode(collection, other_backbone, source, tmp_path):
    write_video(source / "film.mp4", stills([scene(1), scene(2)], 2))
    collection.index(write_files(source, {"a.png": 1, "a.txt": "one", "gone.png": 2}))
    collection.index(write_embeddings(tmp_path / "bare", unit_vectors(1)))
    collection.put("upload", image=picture(3))
    (source / "gone.png").unlink()
    report = collection.refresh(other_backbone)
    assert not report.switched and not report.comparison
    assert "thumbnail must" in report.degraded.pop("gone.png")
    assert "no search" in report.degraded.pop("bare/0-0") and not report.degraded

    assert set(collection.refresh(other_backbone, force=True).degraded) == {"gone.png", "bare/0-0"}
    assert sorted(ids(collection.search(text="any"))) == ["a.png", "gone.png", "upload"]
    assert collection.search(text="one", target="text").results[0].score > 0.999
    with Collection(tmp_path / "fresh", model=other_backbone, create=True) as fresh:
        fresh.index(source)
        for query in ({"target": "video"}, {"filter": {"file_name": "a.png"}}):
            ours, theirs = (
                each.search(text="any", **query).results for each in (collection, fresh)
            )
            assert ours[0].score == pytest.approx(theirs[0].score, abs=2e-3)
    with (
        Collection(collection.catalogue.folder) as reopened,
        pytest.raises(InputError, match="--model"),
    ):
        reopened.index(tmp_path / "bare")
    with pytest.raises(ModelError, match="may still be those of"):
        collection.index(write_embeddings(tmp_path / "more", unit_vectors(2)))

    collection.delete("gone.png", "bare/0-0")
    collection.put("later", image=picture(4))
    collection.index(write_files(source, {"b.png": 5}))
    collection.compact()
    source.rename(tmp_path / "unmounted")
    assert list(collection.rollback().degraded) == ["b.png"]
    (tmp_path / "unmounted").rename(source)
    assert collection.rollback().switched and collection.info().indexes
    pictures = {"a.png": picture(1), "upload": picture(3), "later": picture(4), "b.png": picture(5)}
    assert_scores_are_the_live_models(collection, pictures)


def test_queries_writes_and_index_runs_go_on_through_switches(
    collection, tiny, other_backbone, source, tmp_path
):
    pictures, done = {"first": picture(0)}, threading.Event()
    collection.put("first", image=picture(0))

    def put():
        name = str(len(pictures))
        pictures[name] = picture(int(name))
        collection.put(name, image=pictures[name])
        time.sleep(0.05)

    def search():
        # Any mix of two backbones' vectors would spoil the match of a picture with itself.
        best = collection.search(image=picture(0), k=1).results[0]
        assert best.id == "first" and best.score > 0.99

    def index():
        number = 10_000 + len(list(source.iterdir()))
        collection.index(write_files(source, {f"{number}.png": number}))
        time.sleep(0.1)

    def repeat(step):
        while not done.is_set():
            step()

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(repeat, step) for step in (put, search, index)]
        try:
            for model in (write_bundle(tmp_path / "bundle", tiny, 0.01), other_backbone):
                crosslens("refresh", collection.catalogue.folder, "--model", model, "--force")
            for _ in range(2):
                crosslens("rollback", collection.catalogue.folder)
        finally:
            done.set()
    for job in jobs:
        job.result()
    pictures |= {path.name: picture(int(path.stem)) for path in source.iterdir()}
    assert collection.model.id.backbone.name == str(other_backbone)
    assert_scores_are_the_live_models(collection, pictures)


def test_a_killed_refresh_resumes(collection, other_backbone, source):
    collection.index(write_files(source, {f"{n}.png": n for n in range(900)}))

    def encoded_so_far():
        with collection.catalogue.read() as db:
            return db.execute("SELECT count(*) FROM vectors WHERE store != 1").fetchone()[0]

    command = [
        *COMMAND,
        "refresh",
        collection.catalogue.folder,
        "--model",
        other_backbone,
        "--force",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not encoded_so_far() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and collection.model.id.backbone.name != str(
        other_backbone
    )
    assert collection.refresh(other_backbone, force=True).switched
    with collection.catalogue.read() as db:
        assert read_generation(collection.catalogue, db).backbone.rows == 900
    assert_scores_are_the_live_models(collection, {f"{n}.png": picture(n) for n in range(900)})
