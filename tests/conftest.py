import os

import pytest
from hypothesis import HealthCheck, settings

import tiny_models
from crosslens import Collection
from crosslens.models.loading import find_model, load_model
from crosslens.models.settings import load_settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """Tests neither read the user's settings nor fill their cache.

    TEST_MODEL_CACHE names a folder that keeps converted models from one run to the next.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CROSSLENS_")]:
            patch.delenv(name)
        folder = tmp_path_factory.getbasetemp()
        shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
        cache = os.environ.get("TEST_MODEL_CACHE") or shared / "cache"
        patch.setenv("CROSSLENS_CACHE", str(cache))
        yield


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return tiny_models.write_siglip_style(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    """The small model, converted and loaded."""
    return load_model(find_model(str(tiny_folder), load_settings()), load_settings())


@pytest.fixture
def collection(tmp_path, tiny, tiny_folder):
    with Collection(tmp_path / "things", model=tiny_folder, create=True) as opened:
        yield opened


@pytest.fixture
def source(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"
