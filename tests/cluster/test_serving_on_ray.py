import os
import shutil

import pytest

from cluster.harness import attempts_to_leave, kill_tree, listening_addresses, loopback_only
from crosslens import Collection, InputError
from crosslens.models.settings import load_settings
from made_bundles import write_bundle
from support import crosslens, eventually, ids, server, write_files

SEARCH = "/v1/collections/parts/search"


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("ray")
    bundle = write_bundle(folder / "bundle", tiny, 0.3)
    with Collection(folder / "whole", model=bundle, create=True) as collection:
        collection.index(write_files(folder / "photos", {f"{n % 3}/{n}.png": n for n in range(40)}))
        collection.split(folder / "parts", 2)
        shutil.rmtree(bundle)
        yield collection


def test_it_answers_as_one_collection_and_outlives_its_processes(whole, two_nodes):
    parts, query = whole.catalogue.folder.with_name("parts"), {"like": "1/7.png", "k": 5}
    env = os.environ | {"CROSSLENS_API_KEY": "r", "CROSSLENS_WRITE_KEY": "w"}
    options = ["--ray", two_nodes.address, "--replicas", 2]
    with server(parts, *options, env=env) as client:
        assert client.post(SEARCH, json=query).status_code == 401
        client.headers["Authorization"] = "Bearer w"

        def found(**more):
            """Whenever it answers, it answers in full."""
            response = client.post(SEARCH, json=query | more)
            if response.status_code == 200:
                answer, expected = response.json(), whole.search(**query | more)
                assert [each["id"] for each in answer["results"]] == ids(expected)
                return answer

        first = found(text="some words", filter={"folder": {"ne": "0"}})["results"][0]
        for _ in range(4):  # Through either replica.
            link = client.get(first["thumbnail"], headers={"Authorization": ""})
            assert link.content == whole.thumbnail(first["id"])
        second = client.post(SEARCH, json=query | {"cursor": found()["next_cursor"]}).json()
        assert [each["id"] for each in second["results"]] == ids(whole.search(like="1/7.png"))[5:]
        assert "no writes" in client.delete("/v1/collections/parts/items/1/7.png").text

        hidden = (parts / "1-of-2").rename(parts.with_name("hidden"))
        for process in two_nodes.workers("ShardActor"):
            kill_tree(process)
        eventually(lambda: "is not a collection" in client.post(SEARCH, json=query).text, 120)
        assert client.post(SEARCH, json=query).status_code == 503
        hidden.rename(parts / "1-of-2")
        eventually(found, 120)

        lost, _ = two_nodes.workers("Encoder")
        kill_tree(lost)
        eventually(lambda: len(two_nodes.workers("Encoder")) == 2, 120)
        eventually(found, 120)
    assert attempts_to_leave() == 0


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")  # Ray's own.
def test_a_replica_takes_a_gpu_unless_a_runtime_or_the_cpu_is_named():
    from crosslens.service.ray_serving import replica_needs

    nodes = [{"CPU": 8.0, "GPU": 2.0}, {"CPU": 3.0}]
    assert replica_needs(nodes, load_settings(), 2) == {"num_cpus": 4, "num_gpus": 1}
    for settings in (load_settings(runtime="openvino"), load_settings(device="cpu")):
        assert replica_needs(nodes, settings, 3) == {"num_cpus": 3, "num_gpus": 0}
    with pytest.raises(InputError, match="room for 2 replicas"):
        replica_needs(nodes, load_settings(), 3)


def test_a_missing_shard_stops_a_local_cluster_from_serving(whole, tmp_path):
    with loopback_only():
        shutil.copytree(whole.catalogue.folder.with_name("parts") / "0-of-2", tmp_path / "0-of-2")
        run = crosslens("serve", tmp_path, "--ray", "local", check=False)
        assert run.returncode == 1 and "1-of-2 is not a collection" in run.stderr
        eventually(lambda: not listening_addresses())
