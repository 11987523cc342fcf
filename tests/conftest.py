import gc

import pytest
from hypothesis import HealthCheck, settings

from corral.store import open_store
from tests.support.postgres import Postgres
from tests.support.s3 import S3
from tests.support.server import Corral
from tests.support.temporal import Temporal

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all that the tests import.


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database_with_tables() if request.param == "postgresql" else None


@pytest.fixture
async def store(tmp_path, database_url):
    opened = await open_store(tmp_path, database_url)
    yield opened
    await opened.close()


@pytest.fixture
def corral(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


@pytest.fixture
def corral_on_each_database(tmp_path_factory, database_url):
    with Corral(tmp_path_factory.mktemp("corral"), database=database_url) as running:
        yield running


@pytest.fixture(scope="module")
def shared_corral(tmp_path_factory, module_database_url):
    """One server for a whole file of tests that leave its process and its model's script alone."""
    with Corral(tmp_path_factory.mktemp("corral"), database=module_database_url) as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def module_database_url(request):
    return request.getfixturevalue("postgres").new_database_with_tables() if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    server = Temporal(tmp_path_factory.mktemp("temporal"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    yield server
    server.stop()
