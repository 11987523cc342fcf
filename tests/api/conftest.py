import copy
import uuid

import pytest

from corral import maintenance, settings
from tests.support.cluster import Cluster
from tests.support.server import Corral


@pytest.fixture(scope="session", params=["embedded", "cluster"])
def shared_corral(request, tmp_path_factory):
    """Tests that leave it running are held against one server on SQLite, and a cluster on PostgreSQL."""
    home = tmp_path_factory.mktemp(request.param)
    if request.param == "embedded":
        server = Corral(home)
    else:
        database, temporal = request.getfixturevalue("postgres").new_database(), request.getfixturevalue("temporal")
        server = Cluster(home, database, temporal, takeover_seconds=15)
    with server as running:
        yield running


@pytest.fixture
def api(shared_corral):
    """A new workspace on a server that is already running."""
    database = shared_corral.environ["CORRAL_DATABASE"] or None
    key = maintenance.create_key(
        settings.Settings(database=database), data=shared_corral.data, workspace=uuid.uuid4().hex
    )
    tenant = copy.copy(shared_corral)
    tenant.connect(key)
    yield tenant
    tenant.http.close()
    tenant.sdk.close()
