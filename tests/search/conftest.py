import pytest

from corral.models import Models, ModelSettings
from corral.search import LogSearch
from tests.search.support import Log


@pytest.fixture
async def log(store):
    return await Log.open(store, LogSearch(store, Models(ModelSettings(), {})))
