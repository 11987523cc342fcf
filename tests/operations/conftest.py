import pytest

from tests.support.origins import Origin
from tests.support.server import Corral


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    with Origin(tmp_path_factory.mktemp("origin")) as running:
        yield running


@pytest.fixture(scope="module")
def served(tmp_path_factory, origin):
    """One server for a file of tests. It can reach `origin`."""
    with Corral(tmp_path_factory.mktemp("corral"), origin.config) as running:
        yield running
