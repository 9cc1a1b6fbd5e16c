import pytest

from crosslens import Collection
from support import write_files


@pytest.fixture(scope="module")
def sixty(tmp_path_factory, tiny, tiny_folder):
    """The folder of a collection named things: N.png, with the caption "picture N"."""
    folder = tmp_path_factory.mktemp("sixty")
    write_files(folder / "photos", {f"{n}.png": n for n in range(60)})
    write_files(folder / "photos", {f"{n}.txt": f"picture {n}" for n in range(60)})
    with Collection(folder / "things", model=tiny_folder, create=True) as collection:
        collection.index(folder / "photos")
    return folder / "things"
