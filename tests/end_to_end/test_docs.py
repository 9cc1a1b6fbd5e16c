"""The manual's examples run, and its links and generated page are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import crosslens, evaluation_data, server, write_files
from tools.write_command_reference import reference

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S))


@pytest.fixture
def in_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    crosslens("samples", "pictures")


def test_the_python_examples(in_demo):
    subprocess.run([sys.executable, "-c", examples("docs/python.md", "python")], check=True)


def test_the_http_examples(in_demo):
    crosslens("index", "pictures", "demo")
    env = os.environ | {"CROSSLENS_WRITE_KEY": "w"}
    with server("demo", env=env) as client:
        script = examples("docs/http.md", "sh").replace(":8000", f":{client.base_url.port}")
        subprocess.run(["sh", "-ec", script], env=env, check=True, capture_output=True)
        assert client.get("/v1/collections/demo/items/beach").json()["texts"] == ["a sunny beach"]


def test_making_it_better_on_your_data(tmp_path, monkeypatch):
    """On aerial pictures of a few classes that the backbone confuses."""
    classes = ("denseresidential", "harbor", "mediumresidential", "mobilehomepark")
    for split, folder, count in (("train", "training", 30), ("val", "pictures", 12)):
        data = evaluation_data(f"ucm/{split}")
        chosen = [path for each in classes for path in sorted((data / each).iterdir())[:count]]
        files = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in chosen}
        header, *rows = (data / "captions.tsv").read_text().splitlines()
        captions = [header, *(row for row in rows if row.split("\t")[0] in files)]
        write_files(tmp_path / folder, files | {"captions.tsv": "\n".join(captions)})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    script = examples("docs/refresh.md", "sh")
    run = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(r"Switched to .*\n\S+  harbor/.*Went back", run.stdout, re.S)

    crosslens("train", "srcl", "training", "--out", "plain", "--plain")
    run = crosslens("refresh", "photos", "--model", "plain", check=False)
    assert run.returncode == 1 and "The new model is worse" in run.stderr


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)
