"""The manual's examples run, and its links and generated page are current."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from crosslens import Collection
from crosslens.corpus.samples import write_samples
from crosslens.index.duplicates import Duplicates
from crosslens.models.settings import DEFAULT_MODEL
from made_videos import scene, stills, write_video
from manual import PAGES, ROOT, Reader, examples
from support import crosslens, evaluation_data, unit_vectors, write_embeddings, write_files
from tools.write_command_reference import reference

NOT_RUN = {
    r"\bpip install": "An installation; test_installed_wheel.py makes one",
    r"\bdocker\b|^VOLUMES=": "Needs Docker",
    r"proxy_pass": "Needs nginx; tests/service has the path prefix",
    r"s3://|AWS_ENDPOINT_URL": "Needs an object store; tests/cluster starts one",
    r"--ray |ray start|ray_bootstrap": "Needs a cluster; tests/cluster starts one",
    r"-m benchmarks\.|DATA/ucm/train": "A measurement, which takes minutes",
    r"backbone('s)? cosine \+": "A formula",
}

# What is changed so that the examples take seconds, and stay in their folder.
STAND_INS = {
    r"~/": "./",
    r"\[(--[\w-]+)\]": r"\1",
    rf"{DEFAULT_MODEL}|ViT-B-32/openai": "small-model",
    r"^torchrun .*-m crosslens": "crosslens",  # test_*_processes.py run real ones.
    r"^crosslens (train|evaluate .*--probe) [^#]*": r"\g<0> --epochs 1 ",
    r"resnet18": "test_byobnet",
    r"epochs=\d+": "epochs=1",
    r"^crosslens refresh [^#]*": r"\g<0> --force ",  # Random weights pass no comparison.
    # Several examples write a bundle of one name.
    r"^crosslens .*--out (\w[\w-]*)": r"rm -rf \1\n\g<0>",
    r'"my-bundle"': '"from-python"',
}

# What a page takes for granted, beside the folders of `inputs`.
GIVEN = {
    "clusters.md": "crosslens index pictures photos",
    "duplicates.md": "crosslens index pictures COLLECTION",
    "http.md": "crosslens index pictures demo\ncrosslens serve demo",
    "moco.md": "crosslens index pictures COLLECTION",
    "page.md": "crosslens index Pictures photos\ncrosslens serve photos",
    "sources.md": "cp -r DATA photos",
}

# What these pages show depends on the model, so each has a test of its own.
ON_THE_DEFAULT_MODEL = {"python.md", "refresh.md"}


def steps(page):
    found = examples(PAGES[page].read_text())
    return [step for step in found if not any(re.search(each, step[1]) for each in NOT_RUN)]


def quickened(given):
    for language, text in given:
        for pattern, replacement in STAND_INS.items():
            text = re.sub(pattern, replacement, text)
        yield from examples(f"```{language}\n{text}\n```")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, tiny, tiny_folder):
    """The files and folders that examples name."""
    root = tmp_path_factory.mktemp("inputs")
    write_samples(root / "pictures")
    write_files(root / "Pictures", {"trips/door.png": 1, "home.png": 2})
    for first, names in (
        (100, ["DATA", "TRAINING", "aerial/train"]),
        (200, ["TEST", "PHOTOS", "aerial/val"]),
    ):
        files = {f"class{n % 3}/{n}.png": n for n in range(first, first + 27)}
        files |= {name.replace(".png", ".txt"): f"picture {n}" for name, n in files.items()}
        for name in names:
            write_files(root / name, files)
    for name in ("Videos/film.mp4", "clip.mp4"):
        write_video(root / name, stills(map(scene, (1, 2)), 2, 5), 5)
    paths = [f"/data/class{n % 3}/{n}.png" for n in range(100, 105)]
    write_embeddings(root / "embeddings", unit_vectors(5), image_path=paths)
    (root / "small-model").symlink_to(tiny_folder)
    return root


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        yield Reader(stack)


@pytest.mark.parametrize("page", sorted(set(filter(steps, PAGES)) - ON_THE_DEFAULT_MODEL))
def test_a_pages_examples_run_on_the_small_model(page, reader, inputs, monkeypatch):
    for each in inputs.iterdir():
        Path(each.name).symlink_to(each)
    monkeypatch.setenv("CROSSLENS_MODEL", "small-model")
    monkeypatch.setenv("CROSSLENS_WRITE_KEY", "w")
    given = examples(f"```sh\n{GIVEN.get(page, '')}\n```")
    reader.follow(quickened([*given, *(step for step in steps(page) if step[0] != "json")]))
    for language, text in steps(page):
        if language == "json":
            JSON_CHECKS[page](json.loads(text))


def is_a_filter(conditions):
    with Collection("filtered", create=True) as collection:
        for tag in ("public", "private"):
            metadata = {"folder": "trips", "taken": "2024-06-01", "tags": [tag]}
            collection.put(tag, text="a", metadata=metadata)
        assert [item.id for item in collection.items(conditions)] == ["public"]


def is_an_answer_of_duplicates(answer):
    assert Duplicates.model_validate(answer).model_dump() == answer


JSON_CHECKS = {"searching.md": is_a_filter, "duplicates.md": is_an_answer_of_duplicates}


def test_the_python_example(reader):
    write_samples(Path("pictures"))
    reader.follow(steps("python.md"))
    assert reader.printed.splitlines()[1].startswith("chelsea.png")


def test_making_it_better_on_your_data(reader):
    """Word for word, on aerial pictures of a few classes that the default model confuses."""
    classes = ("denseresidential", "harbor", "mediumresidential", "mobilehomepark")
    for split, folder, count in (("train", "training", 30), ("val", "pictures", 12)):
        data = evaluation_data(f"ucm/{split}")
        chosen = [path for each in classes for path in sorted((data / each).iterdir())[:count]]
        files = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in chosen}
        header, *rows = (data / "captions.tsv").read_text().splitlines()
        captions = [header, *(row for row in rows if row.split("\t")[0] in files)]
        write_files(Path(folder), files | {"captions.tsv": "\n".join(captions)})
    reader.follow(steps("refresh.md"))
    assert re.search(r"Switched to .*\n\S+  harbor/.*Went back", reader.printed, re.S)

    reader.follow([("sh", "crosslens train srcl training --out plain --plain")])
    run = crosslens("refresh", "photos", "--model", "plain", check=False)
    assert run.returncode == 1 and "The new model is worse" in run.stderr


@pytest.mark.parametrize(
    "block",
    [
        "    crosslens info --no-such-option",
        "```sh\nfalse\ntrue\n```",
        "```python\n1 / 0\n```",
        "```toml\nlanguage = 'that nothing runs'\n```",
    ],
)
def test_a_broken_example_is_noticed(reader, block):
    with pytest.raises((AssertionError, KeyError)):
        reader.follow(examples(block))


def test_every_exemption_is_in_use():
    texts = [text for page in PAGES.values() for _, text in examples(page.read_text())]
    assert [each for each in NOT_RUN if not any(re.search(each, text) for text in texts)] == []


def test_the_benchmarks_that_are_named_exist():
    names = re.findall(r"-m benchmarks\.(\w+)", PAGES["benchmarks.md"].read_text())
    assert [name for name in names if not (ROOT / f"benchmarks/{name}.py").exists()] == []


def test_the_command_reference_is_current():
    assert PAGES["commands.md"].read_text() == reference()


def test_links_lead_somewhere():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)
