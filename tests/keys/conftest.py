import copy
import uuid
from contextlib import ExitStack

import pytest

from corral import maintenance, settings


@pytest.fixture
def admin(shared_corral):
    """A new workspace. `admin.invite(...)` makes a key, and returns the server as its holder sees it."""
    loaded = settings.Settings(database=shared_corral.environ["CORRAL_DATABASE"] or None)

    def holding(key):
        holder = copy.copy(shared_corral)
        holder.connect(key)
        stack.enter_context(holder.http)
        stack.enter_context(holder.sdk)
        holder.key_id = holder.http.get("/v1/keys/self").json()["id"]
        return holder

    with ExitStack() as stack:
        first = holding(maintenance.create_key(loaded, data=shared_corral.data, workspace=uuid.uuid4().hex))
        first.invite = lambda **params: holding(first.http.post("/v1/keys", json=params).json()["key"])
        yield first
