import pytest

from tests.support.clocks import CorralWithClock
from tests.support.receiver import ALLOW_LOOPBACK


@pytest.fixture(scope="module")
def clocked(tmp_path_factory, module_database_url):
    with CorralWithClock(tmp_path_factory.mktemp("corral"), ALLOW_LOOPBACK, module_database_url) as running:
        yield running
