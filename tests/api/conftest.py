import copy
import uuid

import pytest

from corral import maintenance, settings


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
