import subprocess
import sys

from support import write_files

_WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["ray", "s3fs", "botocore", "aiobotocore", "aiohttp"]))
from crosslens.cli.main import main
main()
"""


def test_indexing_needs_no_extra_and_names_the_one_that_it_lacks(
    tmp_path, source, tiny, tiny_folder
):
    def index(location, *options):
        command = [sys.executable, "-P", "-c", _WITHOUT_EXTRAS, "index", location, tmp_path / "new"]
        return subprocess.run(
            [*command, "--model", tiny_folder, *options], capture_output=True, text=True
        )

    write_files(source, {"a.png": 1})
    assert index(source, "--ray", "local").stderr.endswith("pip install 'crosslens[ray]'\n")
    assert index("s3://pictures/x").stderr.endswith("pip install 'crosslens[s3]'\n")
    assert not (tmp_path / "new").exists()
    assert "1 added" in index(source).stdout
