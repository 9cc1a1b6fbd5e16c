import os

import pytest

from crosslens.cli.indexing import index
from crosslens.cli.parser import build_parser
from crosslens.corpus.walk import File
from support import encoded, ids, picture, write_files


@pytest.fixture
def files_read(monkeypatch):
    names, read = [], File.read
    monkeypatch.setattr(File, "read", lambda file: names.append(file.name) or read(file))
    return names


def test_a_first_run_lists_its_source_once(tmp_path, source, tiny, tiny_folder, monkeypatch):
    write_files(source, {"a.png": 1})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    arguments = ["index", source, tmp_path / "new", "--model", tiny_folder]
    index(build_parser().parse_args(map(str, arguments)))
    assert listed.count(str(source)) == 1


def test_edited_new_and_renamed_files_are_each_read_once(collection, source, files_read):
    collection.index(write_files(source, {"a.png": 1, "b.png": 2, "c.png": 3}))
    (source / "a.png").rename(source / "moved.png")
    write_files(
        source, {name: encoded(picture(len(name), (99, 99))) for name in ("b.png", "new.png")}
    )
    files_read.clear()
    report = collection.index(source)
    assert (report.renamed, report.updated, report.added) == (1, 1, 1)
    assert sorted(files_read) == ["b.png", "moved.png", "new.png"]


def test_a_changed_table_reads_only_the_pictures_that_changed_too(collection, source, files_read):
    table = "file_name,caption,price\na.png,{0} é,{1}\na.png,second,{1}\nb.png,{0},2"
    write_files(source, {"a.png": 1, "b.png": 2, "metadata.csv": table.format("old", 0.1)})
    collection.index(source)
    write_files(source, {"b.png": 3, "metadata.csv": table.format("new", 7)})
    files_read.clear()
    assert collection.index(source).updated == 2
    assert set(files_read) == {"b.png", "metadata.csv"}
    [item] = collection.items({"price": 7, "width": 48})
    assert item.texts == ["new é", "second"] and not list(collection.items({"price": 0.1}))
    assert ids(collection.search(image=picture(3), k=1)) == ["b.png"]


def test_a_deleted_file_that_has_gone_costs_later_runs_nothing(collection, source, files_read):
    collection.index(write_files(source, {"a.png": 1, "b.png": 2}))
    collection.delete("a.png")
    (source / "a.png").unlink()
    collection.index(source)
    files_read.clear()
    report = collection.index(write_files(source, {"back.png": 1, "new.png": 3}))
    assert (report.added, report.deleted_earlier) == (1, 1)
    assert collection.index(source).deleted_earlier == 1
    assert sorted(files_read) == ["back.png", "new.png"]
