import os

from crosslens.cli.indexing import index
from crosslens.cli.parser import build_parser
from crosslens.corpus.walk import File
from support import encoded, picture, write_files


def test_a_first_run_lists_its_source_once(tmp_path, source, tiny, tiny_folder, monkeypatch):
    write_files(source, {"a.png": 1})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    arguments = ["index", source, tmp_path / "new", "--model", tiny_folder]
    index(build_parser().parse_args(map(str, arguments)))
    assert listed.count(str(source)) == 1


def test_edited_new_and_renamed_files_are_each_read_once(collection, source, monkeypatch):
    collection.index(write_files(source, {"a.png": 1, "b.png": 2, "c.png": 3}))
    (source / "a.png").rename(source / "moved.png")
    write_files(
        source, {name: encoded(picture(len(name), (99, 99))) for name in ("b.png", "new.png")}
    )
    names, read = [], File.read
    monkeypatch.setattr(File, "read", lambda file: names.append(file.name) or read(file))
    report = collection.index(source)
    assert (report.renamed, report.updated, report.added) == (1, 1, 1)
    assert sorted(names) == ["b.png", "moved.png", "new.png"]
