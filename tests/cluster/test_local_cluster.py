import subprocess
import sys

import pytest

from cluster.harness import attempts_to_leave, listening_addresses, loopback_only
from support import crosslens, eventually, write_files

_DRIVER = """
import sys
from crosslens.index.cluster import connect
with connect(sys.argv[1]):
    import ray
    print(ray.get(ray.remote(lambda: "working").remote()), len(ray.nodes()), flush=True)
    input()
"""


def driver(address):
    command = [sys.executable, "-P", "-c", _DRIVER, address]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_local_cluster_listens_on_loopback_and_calls_no_one():
    with loopback_only():
        # An address that Ray would take for the machine's own, on a bridge that leads nowhere.
        for step in (
            "link add office type bridge",
            "address add 192.0.2.1/24 dev office",
            "link set office up",
        ):
            subprocess.run(["ip", *step.split()], check=True)
        with driver("local") as process:
            assert process.stdout.readline() == "working 1\n"
            assert listening_addresses() == {"127.0.0.1", "[::ffff:127.0.0.1]"}
            process.communicate("\n")
        assert process.returncode == 0
        eventually(lambda: not listening_addresses())
        assert attempts_to_leave() == 0


@pytest.mark.parametrize(
    ("address", "reason"), [("127.0.0.1:6379", "Connection refused"), ("head", "HOST:PORT")]
)
def test_a_wrong_address_fails_at_once(collection, source, address, reason):
    write_files(source, {"a.png": 1})
    run = crosslens("index", source, collection.catalogue.folder, "--ray", address, check=False)
    assert run.returncode and reason in run.stderr
