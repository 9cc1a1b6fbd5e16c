import io
import json
import os
import tarfile

import pyarrow
import pyarrow.parquet
import pytest

from crosslens import InputError
from crosslens.corpus.records import Findings, SourceOptions
from crosslens.corpus.sources import read_source
from support import encoded, picture, unit_vectors, write_embeddings, write_files


def read(location, **options):
    findings = Findings()
    records = read_source(location, SourceOptions().updated(options), findings)
    return {record.id: record for record in records}, findings


def captions(location, **options):
    return {name: list(record.texts) for name, record in read(location, **options)[0].items()}


def test_ids_are_relative_paths_and_sidecars_are_optional(source):
    names = ["a/1.jpg", "b/1.jpg", "a/1.png", "Março #1 50%.jpg", "photo.HEIC", "y.png"]
    write_files(source, dict.fromkeys([*names, "x.png"], 1) | {"x.txt": "\ufeffone\r\n\r\ntwo\r\n"})
    assert captions(source) == {name: [] for name in names} | {"x.png": ["one", "two"]}
    assert read(source)[0]["a/1.jpg"].metadata["folder"] == "a"


def test_litter_links_and_collections_are_left_out(source, tmp_path):
    litter = [".Trash/a.jpg", "#recycle/a.jpg", ".snapshot/a.jpg", "@eaDir/a.jpg", "._a.jpg"]
    inner = {"mine/catalogue.sqlite": "", "mine/a.jpg": 1, "drafts/a.jpg": 1, "b.tmp.jpg": 1}
    write_files(source, dict.fromkeys([*litter, "a.jpg"], 1) | inner)
    write_files(tmp_path, {"outside/a.jpg": 1, "outside/a.txt": "secret"})
    links = {"away": "../outside", "away.jpg": "../outside/a.jpg", "a.txt": "../outside/a.txt"}
    links |= {"loop": "loop", "up": ".", "draft.jpg": "drafts/a.jpg"}
    for name, target in (links | {"twin.jpg": "a.jpg"}).items():
        (source / name).symlink_to(target)
    os.mkfifo(source / "pipe.jpg")
    records, findings = read(source, exclude=["drafts/", "*.tmp.*"])
    assert {name: each.texts for name, each in records.items()} == {"a.jpg": (), "twin.jpg": ()}
    assert set(findings.skipped) == set(links)


def test_a_name_that_is_not_utf8_is_skipped_by_name(source):
    write_files(source, {"a.jpg": 1})
    try:
        write_files(source, {os.fsdecode(b"caf\xe9.jpg"): 2})
    except OSError:
        pytest.skip("this file system refuses such names")
    assert read(source)[1].skipped == {"caf\\xe9.jpg": "The name is not valid UTF-8."}


def test_other_files_are_counted_as_unsupported(source):
    others = ["a.cr2", "a.pdf", "a.psd", "a.svg"]
    write_files(source, dict.fromkeys(others, "x") | {"a.jpg": 1, "a.txt": "a caption"})
    assert read(source)[1].unsupported == others


COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
    "annotations": [
        {"image_id": 7, "caption": "one"},
        {"image_id": 8, "caption": "three"},
        {"image_id": 7, "caption": "two"},
    ],
}
KARPATHY = {
    "images": [
        {
            "filepath": "pictures",
            "filename": "a.jpg",
            "sentences": [{"raw": "one"}, {"raw": "two"}],
        },
        {"filename": "b.jpg", "split": "val", "sentences": [{"raw": "three"}]},
    ]
}
TABLES = {
    "captions.tsv": "file_name\tcaption\npictures/a.jpg\tone\npictures/a.jpg\ttwo\nb.jpg\tthree",
    "captions.txt": "image,caption\na.jpg,one\na.jpg,two\nb.jpg,three",
    "Captions.CSV": 'Captions\n\n"File Name";Text\n;\npictures\\A.JPG; one\na.jpg;two\nb.jpg;three',
    "pictures/metadata.jsonl": '{"file_name": "a.jpg", "text": ["one", "two"]}\n\n'
    '{"file_name": "./b.jpg", "text": "three"}',
    "annotations/captions_val.json": json.dumps(COCO),
    "dataset_coco.json": json.dumps(KARPATHY),
    "Flickr8k.token.txt": "a.jpg#0\tone\na.jpg#1\ttwo\nb.jpg#0\tthree\nc.jpg.1#0\tnone",
    "captions.csv": "img,text\na.jpg,one\na.jpg,two\nb.jpg,three",
    "results.token": "a.jpg#0 one\na.jpg#1 two\nb.jpg#0 three",
}


@pytest.mark.parametrize("table", TABLES)
def test_every_table_format_gives_the_same_captions(source, table):
    pictures = {"pictures/a.jpg": 1, "pictures/b.jpg": 2, "pictures/unlisted.jpg": 3}
    write_files(source, pictures | {table: TABLES[table]})
    expected = {"pictures/a.jpg": ["one", "two"], "pictures/b.jpg": ["three"]}
    assert captions(source) == expected | {"pictures/unlisted.jpg": []}
    listed = captions(source / table, pictures=source / "pictures" if "/" in table else None)
    assert list(listed.values()) == list(expected.values())


def test_parquet_columns_keep_their_types(source):
    import datetime

    columns = {"file_name": ["a.jpg"], "tags": [["x"]], "on": [datetime.date(2020, 1, 2)], "n": [3]}
    pyarrow.parquet.write_table(pyarrow.table(columns), source / "metadata.parquet")
    metadata = read(write_files(source, {"a.jpg": 1}))[0]["a.jpg"].metadata
    assert metadata == {
        "folder": "",
        "file_name": "a.jpg",
        "tags": ["x"],
        "on": "2020-01-02",
        "n": 3,
    }


def test_a_table_cannot_reach_outside_its_source(source, tmp_path):
    write_files(tmp_path, {"secret.jpg": 1})
    named = ["../secret.jpg", str(tmp_path / "secret.jpg"), "http://localhost/a.jpg"]
    write_files(source, {"a.jpg": 2, "metadata.csv": "\n".join(["file_name", "a.jpg", *named])})
    for location in (source, source / "metadata.csv"):
        records, findings = read(location)
        assert list(records) == ["a.jpg"]
        assert set(findings.skipped) == set(named)


def test_unknown_column_names_still_make_a_header(source):
    write_files(source, {"a.jpg": 1, "metadata.csv": "name,year,stars\na.jpg,2020,5"})
    record = read(source)[0]["a.jpg"]
    assert (record.texts, record.metadata["year"], record.metadata["stars"]) == ((), 2020, 5)


def test_bare_names_reach_into_folders_unless_they_name_pictures_beside_the_table(source):
    table = "file_name,caption\nimg_1.jpg,a beach\n"
    write_files(source, {"logo.png": 1, "2023/IMG_1.JPG": 2, "captions.csv": table})
    assert captions(source) == {"logo.png": [], "2023/IMG_1.JPG": ["a beach"]}
    write_files(source, {"captions.csv": table + "logo.png,a logo"})
    assert captions(source) == {"logo.png": ["a logo"], "2023/IMG_1.JPG": []}
    assert "in that table's folder" in read(source)[1].skipped["img_1.jpg"]


def test_a_subfolders_table_never_captions_a_namesake_elsewhere(source):
    write_files(source, {"1.jpg": 1, "b/2.jpg": 2, "b/captions.tsv": "1.jpg\twrong\n2.jpg\tright"})
    assert captions(source) == {"1.jpg": [], "b/2.jpg": ["right"]}


@pytest.mark.parametrize("name", ["labels.txt", "captions.txt"])
def test_a_list_of_texts(source, name):
    write_files(source, {name: "a dog\n\n a cat \na dog\n"})
    assert captions(source / name) == {"a dog": ["a dog"], "a cat": ["a cat"]}


@pytest.mark.parametrize("output", ["files", "webdataset", "parquet"])
def test_img2dataset_outputs_agree_and_drop_exif(source, output):
    row = {
        "key": "000000001",
        "caption": "a dog",
        "status": "success",
        "exif": '{"GPS": 1}',
        "n": 4,
    }
    failed = row | {"key": "000000000", "status": "failed_to_download"}
    jpeg = encoded(picture(1), "JPEG")
    members = {
        "000000001.jpg": jpeg,
        "000000001.txt": b"a dog",
        "000000001.json": json.dumps(row).encode(),
    }
    rows = [failed | {"jpg": None}, row | {"jpg": jpeg}] if output == "parquet" else [failed, row]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), source / "00000.parquet", 1)
    write_files(source, {"00000_stats.json": "{}"})
    if output == "files":
        write_files(source / "00000", members)
    if output == "webdataset":
        with tarfile.open(source / "00000.tar", "w") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    records, findings = read(source)
    [record] = records.values()
    assert (record.id, record.texts, record.read()) == ("00000/000000001.jpg", ("a dog",), jpeg)
    assert record.metadata == {
        "folder": "00000",
        "file_name": "000000001.jpg",
        "key": "000000001",
        "n": 4,
    }
    assert not findings.skipped and not findings.unsupported


def test_ten_vectors_with_nine_rows_are_refused_by_name(source):
    write_embeddings(source, unit_vectors(10), image_path=list("abcdefghi"))
    with pytest.raises(InputError, match=r"img_emb_0.npy has 10 .*metadata_0.parquet has 9"):
        read(source)


@pytest.mark.parametrize(("name", "reason"), [("", "has no pictures"), ("gone", "does not exist")])
def test_an_empty_or_missing_source_is_refused(source, name, reason):
    with pytest.raises(InputError, match=reason):
        read(source / name)


def test_a_row_whose_file_has_no_extension_is_named_and_not_dropped(source):
    table = "shot,caption,price\na.png,one,3\nIMG_2,two,4\nTotal,,all 7"
    records, findings = read(write_files(source, {"a.png": 1, "captions.csv": table}))
    assert records["a.png"].metadata["price"] == 3
    assert sorted(findings.skipped) == ["IMG_2", "Total"]


def test_an_exif_column_is_dropped_in_any_letter_case(source):
    write_files(source, {"a.png": 1, "metadata.jsonl": '{"file": "a.png", "EXIF": 1, "Exif": 2}'})
    assert sorted(read(source)[0]["a.png"].metadata) == ["file_name", "folder"]
    assert read(source, gps=True)[0]["a.png"].metadata["EXIF"] == 1
