"""The manual's examples run, and its links and generated page are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import crosslens, server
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


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.M
            )
            assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]
