"""The built wheel, installed away from the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import support
from support import crosslens, server, write_files

ROOT = Path(__file__).parents[2]
PACKAGES = ("corpus", "index", "models", "service")


def test_index_and_serve_work_from_the_wheel(tmp_path, tiny, tiny_folder, monkeypatch):
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    checkout = shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=leftovers)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, checkout]
    subprocess.run(build, check=True, capture_output=True)
    venv.create(tmp_path / "env")
    python, [wheel] = tmp_path / "env/bin/python", tmp_path.glob("*.whl")
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*install, wheel], check=True, capture_output=True)
    # Dependencies are borrowed by path, which leaves out this environment's own crosslens.
    [installed] = (tmp_path / "env").glob("lib/*/site-packages")
    (installed / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    for package in PACKAGES:
        files = [path.relative_to(checkout) for path in (checkout / package).rglob("*")]
        assert [file for file in files if not (installed / "crosslens" / file).exists()] == []
        assert not (installed / package).exists()
    shutil.rmtree(checkout)
    monkeypatch.chdir(write_files(tmp_path / "elsewhere", {"photos/a.png": 1}))
    where = [python, "-c", "import crosslens.index as each; print(each.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(installed))
    monkeypatch.setattr(support, "COMMAND", [os.fspath(tmp_path / "env/bin/crosslens")])
    crosslens("index", "photos", "things", "--model", tiny_folder)
    with server("things") as client:
        [result] = client.get("/v1/collections/things/search?text=a").json()["results"]
        assert client.get(result["thumbnail"]).is_success
