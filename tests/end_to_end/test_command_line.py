import json
import subprocess
import time
from importlib.metadata import version

import pytest

from support import COMMAND, crosslens, crosslens_json, item_ids, write_files


def test_index_search_and_info(source, tiny, tiny_folder):
    write_files(
        source, {"a.png": 1, "a.txt": "red \x1b[2J", "b.png": 2, "c.jpg": b"", "d.pdf": "x"}
    )
    inside = source / "search"
    run = crosslens("index", source, inside, "--model", tiny_folder, "--list-unsupported")
    assert "3/3" in run.stderr and "items/s" in run.stderr
    assert run.stdout.splitlines()[:2] == [
        "Skipped c.jpg: The file is empty.",
        "Unsupported: d.pdf",
    ]
    assert crosslens_json("index", source, inside)["unsupported"] == ["d.pdf"]
    assert (
        crosslens("search", inside, "--image", source / "b.png", "-k", 1).stdout == "1.000  b.png\n"
    )
    assert (
        "red \\x1b[2J" in crosslens("search", inside, "--like", "a.png", "--target", "text").stdout
    )
    strokes = (
        write_files(source, {"s.json": json.dumps({"drawing": [[[0, 5], [0, 9]]]})}) / "s.json"
    )
    assert len(crosslens_json("search", inside, "--sketch", strokes)["results"]) == 2
    about = crosslens_json("info", inside)
    assert (about["pictures"], about["texts"], about["format_version"]) == (2, 1, 2)
    assert about["last_run"]["skipped"] == {"c.jpg": "The file is empty."}


def test_info_names_a_source_whose_path_is_not_utf_8(collection, tmp_path):
    collection.index(write_files(tmp_path / "caf\udce9", {"a.png": 1}))
    [source] = crosslens_json("info", collection.catalogue.folder)["sources"]
    assert source["location"].endswith("caf\\udce9")


def test_the_bare_command_helps_and_knows_its_version():
    assert crosslens().stdout == crosslens("--help").stdout
    assert crosslens("--version").stdout == f"crosslens {version('crosslens')}\n"


@pytest.mark.parametrize("arguments", ["--help", "info things"])
def test_quick_commands_import_no_large_library(collection, tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    lines = crosslens(*arguments.split(), cwd=tmp_path).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "crosslens.cli.parser" in imported
    assert not imported & {"numpy", "PIL", "faiss", "fastapi", "pydantic_settings", "tqdm"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("index missing new", "does not exist"),
        ("index empty new", "has no pictures"),
        ("index photos photos", "folder of its own"),
        ("index photos vectors", "neither a collection nor empty"),
        ("index things photos", "The source comes first"),
        ("index photos new --model no/such-model", "could not be downloaded"),
        ("search photos --text a", "is not a collection"),
        ("search things", "Give one of --text"),
        ("search things dog", "words follow --text (see crosslens search --help)"),
        ("search things --text=", "empty"),
        ("search things --text a -k 0", "Bad k"),
        ("search things --text a -k x", "invalid int"),
        ("search things --like a --image photos/a.png", "one query at a time"),
        ("search things --image vectors/notes.txt", "not a JPEG"),
        ("search things --image missing.jpg", "No such file"),
        ("search things --text a --filter {", "not valid JSON"),
        ("serve things --port 99999", "Bad port"),
        ("backup things photos", "already exists"),
        ("move-source things nameless photos", "no source"),
    ],
)
def test_bad_input_gets_one_sentence(collection, tmp_path, monkeypatch, arguments, reason):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    write_files(tmp_path, {"photos/a.png": 1, "vectors/notes.txt": "x", "empty/.keep": ""})
    run = crosslens(*arguments.split(), cwd=tmp_path, check=False)
    [line] = run.stderr.splitlines()
    assert run.returncode and reason in line
    assert not (tmp_path / "new").exists()


def test_watch_follows_a_folder_and_outlasts_its_absence(collection, source):
    def wait_for(expected):
        deadline = time.monotonic() + 60
        while item_ids(collection) != expected:
            assert time.monotonic() < deadline and watcher.poll() is None
            time.sleep(0.05)

    command = [*COMMAND, "index", write_files(source, {"a.png": 1}), collection.catalogue.folder]
    with subprocess.Popen([*command, "--watch"], stderr=subprocess.PIPE, text=True) as watcher:
        try:
            wait_for(["a.png"])
            away = source.rename(source.with_name("away"))
            assert any("Still watching" in line for line in watcher.stderr)
            (write_files(away, {"b.png": 2}) / "a.png").unlink()
            away.rename(source)
            wait_for(["b.png"])
        finally:
            watcher.terminate()
