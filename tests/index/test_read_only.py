import subprocess

import pytest

from crosslens import Collection, StorageError
from support import ids


@pytest.fixture
def mounted(collection, tmp_path):
    """The collection's folder again, as a read-only volume."""
    (volume := tmp_path / "volume").mkdir()
    mount = ["mount", "--bind", "-o", "ro", collection.catalogue.folder, volume]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting needs root on Linux")
    yield volume
    subprocess.run(["umount", "--lazy", volume], check=True)


def test_a_read_only_volume_is_searched_and_follows_a_writer_elsewhere(collection, mounted):
    collection.put("a", text="first")
    collection.close()
    with Collection(mounted) as reader:
        assert ids(reader.search(text="first", target="text")) == ["a"]
        with pytest.raises(StorageError, match="read-only"):
            reader.delete("a")
        collection.put("b", text="second")
        collection.close()
        assert ids(reader.search(text="second", target="text")) == ["b", "a"]
        collection.delete("a")
        assert ids(reader.search(text="second", target="text")) == ["b"]
