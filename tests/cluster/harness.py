"""Real Ray clusters and a real S3 server, on a network that has only loopback."""

import ctypes
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import pytest

from support import eventually

_CLONE_NEWNET = 0x40000000
HEAD = "127.0.0.1:6379"
# Ray's switch for one machine keeps its processes from asking for a route to the internet, which is
# how they find their address. `ray start` alone must overlook the switch, or it adds no node.
_ONE_MACHINE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_RIGHTS = {"owner": ["Admin"], "reader": ["Read", "List"], "lister": ["List"]}
_RAY = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
main()
"""


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def loopback_only():
    """Move this thread, and the threads and processes that it then starts, to a new network."""
    if sys.platform != "linux":
        unavailable("Network namespaces need Linux")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as outside:
        if libc.unshare(_CLONE_NEWNET):
            unavailable("No right to make a network namespace; try: unshare -rn pytest")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def attempts_to_leave():
    """How often anything on this network has aimed at an address that is not loopback."""
    net = Path("/proc/thread-self/net")
    names, values = (line.split() for line in (net / "snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def listening_addresses():
    """The host of every TCP server on this network."""
    lines = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
    return {line.split()[3].rpartition(":")[0] for line in lines}


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def kill_tree(process):
    """As when its machine loses power."""
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextmanager
def running(command, log, **options):
    with log.open("wb") as output:
        process = psutil.Popen(command, stdout=output, stderr=output, **options)
        try:
            yield process
        finally:
            kill_tree(process)


class RayCluster:
    """Nodes started with `ray start`, as docs/clusters.md does it. `nodes[0]` is the head."""

    address = HEAD

    def __init__(self, folder, stack):
        self._folder, self._stack, self.nodes = folder, stack, []
        (folder / "ray_bootstrap_config.yaml").write_text("{}")

    def add_node(self, cpus=1):
        """Returns its psutil process, whose descendants are the node's servers and workers."""
        number = len(self.nodes)
        head = ["--head", "--include-dashboard=false", f"--temp-dir={self._folder}"]
        command = [sys.executable, "-P", "-c", _RAY, "start", "--block"]
        command += [f"--address={HEAD}"] if number else head
        command += [f"--num-cpus={cpus}", '--resources={"TPU": 0}']
        command += ["--object-store-memory=200000000", "--dashboard-agent-listen-port=0"]
        command += [f"--min-worker-port={11000 + 1000 * number}"]
        command += [f"--max-worker-port={11999 + 1000 * number}"]
        env = os.environ | {
            "HOME": str(self._folder),
            "PYTHONUNBUFFERED": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_worker_niceness": "0",  # Or a busy machine starves them.
        }
        log = self._folder / f"node-{number}.log"
        node = self._stack.enter_context(running(command, log, env=env))
        eventually(lambda: "runtime started" in log.read_text() or node.poll() is not None, 180)
        assert node.poll() is None, log.read_text()
        self.nodes.append(node)
        return node

    def workers(self, name, node=None):
        """The processes of actors whose class has `name` in its name, on one node or on all."""
        found = []
        for each in [node] if node else self.nodes:
            with suppress(psutil.NoSuchProcess):
                for child in each.children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        title = " ".join(child.cmdline())
                        found += [child] * (title.startswith("ray::") and name in title)
        return found


@contextmanager
def ray_cluster(*cpus):
    """A node for each count of CPUs. Use it inside `loopback_only`.

    While it runs, the environment has the token that a driver needs.
    """
    # Not under pytest's folder: Ray's socket paths must be short.
    with TemporaryDirectory(prefix="ray") as folder, ExitStack() as stack:
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        stack.enter_context(patch.dict(os.environ, token | _ONE_MACHINE))
        cluster = RayCluster(Path(folder), stack)
        for count in cpus:
            cluster.add_node(count)
        yield cluster


class ObjectStore:
    """SeaweedFS with one bucket. The environment holds the keys of a user who may only read."""

    port = 8333
    bucket = "pictures"

    def __init__(self, folder, stack):
        from botocore.session import Session

        self.keys = {name: (secrets.token_hex(8), secrets.token_hex(16)) for name in _RIGHTS}
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": key, "secretKey": secret}],
                "actions": _RIGHTS[name],
            }
            for name, (key, secret) in self.keys.items()
        ]
        (folder / "users.json").write_text(json.dumps({"identities": identities}))
        endpoint = f"http://127.0.0.1:{self.port}"
        stack.enter_context(patch.dict(os.environ))
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            del os.environ[name]
        os.environ.update(
            self.variables("reader"),
            AWS_ENDPOINT_URL=endpoint,
            AWS_CONFIG_FILE=os.devnull,
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
            no_proxy="127.0.0.1",
        )
        key, secret = self.keys["owner"]
        self.client = Session().create_client(
            "s3", "us-east-1", aws_access_key_id=key, aws_secret_access_key=secret
        )
        command = ["weed", "-logtostderr", "server", f"-dir={folder}", "-ip=127.0.0.1"]
        command += [
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-master.raftHashicorp",
        ]
        command += ["-s3", f"-s3.config={folder}/users.json", f"-s3.localSocket={folder}/s3"]
        command += [f"-filer.localSocket={folder}/filer", "-s3.port.iceberg=0"]
        stack.enter_context(running(command, folder / "weed.log", cwd=folder))
        eventually(lambda: is_listening("127.0.0.1", self.port), 120)
        self.client.create_bucket(Bucket=self.bucket)

    def variables(self, user):
        return dict(
            zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), self.keys[user], strict=True)
        )

    def put(self, key, content):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=content)

    def delete(self, key):
        self.client.delete_object(Bucket=self.bucket, Key=key)

    def upload(self, folder, prefix):
        """Returns the copy's address."""
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"s3://{self.bucket}/{prefix}"


@contextmanager
def object_store():
    """Use it inside `loopback_only`, and before a `ray_cluster` whose workers are to read it."""
    if not shutil.which("weed"):
        unavailable("There is no weed (SeaweedFS) on PATH")
    with TemporaryDirectory(prefix="weed") as folder, ExitStack() as stack:
        yield ObjectStore(Path(folder), stack)
