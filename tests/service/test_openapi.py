"""Schemathesis makes requests, valid and not, from the OpenAPI document."""

import os
import subprocess
import sys

from support import server

CONFIGURATION = """
[parameters]
"path.name" = "things"
"""


def test_no_request_causes_a_server_error(sixty, tmp_path):
    """SCHEMATHESIS_EXAMPLES asks for a longer run."""
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    env = os.environ | {"CROSSLENS_WRITE_KEY": "w"}
    with server(sixty, "--serve-originals", env=env) as client:
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{client.base_url}/openapi.json",
        ]
        command += ["--header", "Authorization: Bearer w", "--checks", "not_a_server_error"]
        command += ["--seed", "0", "--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "10")]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-5000:] + run.stderr
        assert '/search", "collection": "things", "status": 200' in client.log()
