import pytest

from tests.support.mcp_agents import corral_with
from tests.support.mcp_server import CURRENT, PREVIOUS, HttpPort


@pytest.fixture(scope="session")
def patient(tmp_path_factory):
    """One server, with deadlines that a busy machine does not miss."""
    with corral_with(tmp_path_factory.mktemp("corral"), message_mb=1, result_characters=5000) as running:
        yield running


@pytest.fixture(params=[CURRENT, PREVIOUS])
def version(request):
    return request.param


@pytest.fixture
def serve():
    started = []

    def start(version=CURRENT, **options):
        started.append(HttpPort(version, **options))
        return started[-1]

    yield start
    for port in started:
        port.stop()
