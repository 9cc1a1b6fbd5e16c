"""A source of every kind of file, and whether two collections of it are the same."""

import io
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet

from crosslens import Collection
from crosslens.index.generations import read_generation
from made_videos import scene, stills, write_video
from support import encoded, picture, write_files


def stored(folder):
    """All that a collection holds, in its order, and its vectors apart."""
    with Collection(folder) as collection, collection.catalogue.read() as db:
        live = read_generation(collection.catalogue, db)
        rows = db.execute(
            """SELECT number, items.id, source_metadata, kind, position, time, hash, text, facts,
                jpeg, bytes, row
            FROM items JOIN parts ON item = number JOIN contents ON contents.id = parts.content
            JOIN vectors USING (content) LEFT JOIN thumbnails USING (content)
            LEFT JOIN fingerprints USING (content)
            WHERE store = ? ORDER BY number, kind, position""",
            [live.store],
        ).fetchall()
        vectors = live.backbone.mapped[[row[-1] for row in rows]]
        return [row[:-1] for row in rows], np.array(vectors, np.float32)


def assert_same(one, other):
    (rows, vectors), (other_rows, other_vectors) = stored(one), stored(other)
    assert rows and rows == other_rows
    np.testing.assert_allclose(vectors, other_vectors, atol=2e-3)


def write_every_kind(folder):
    """Pictures with sidecars and a table, a video, two kinds of shard, and things to leave out."""
    table = "file_name,caption,year\nb.png,a bee,2020\n"
    files = {"z.png": 1, "z.txt": "the last", "a/b.png": 2, "a/metadata.csv": table}
    files |= {"a b/é #1+%20.png": 3, "a/deep/c.png": 4, "broken.jpg": "text", "empty.png": b""}
    files |= {".hidden/x.png": 5, "old/catalogue.sqlite": "x", "old/in/y.png": 6, "notes.pdf": "x"}
    write_files(folder, files)
    write_video(folder / "a/film.mp4", stills(map(scene, (1, 2)), 1, rate=10), rate=10)
    with tarfile.open(folder / "00000.tar", "w") as archive:
        for name, data in {"0.png": encoded(picture(7)), "0.txt": b"in a tar"}.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    columns = {"key": ["1"], "caption": ["in a table"], "png": [encoded(picture(8))]}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "00001.parquet")
    return folder
