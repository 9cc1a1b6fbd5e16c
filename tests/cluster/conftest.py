import pytest

from cluster.harness import loopback_only, object_store, ray_cluster


@pytest.fixture(scope="module", autouse=True)
def own_network():
    """Whatever a test here starts can reach, and be reached by, nothing outside the test."""
    with loopback_only():
        yield


@pytest.fixture(scope="module")
def two_nodes(own_network):
    with ray_cluster(1, 1) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def store(own_network):
    with object_store() as started:
        yield started
