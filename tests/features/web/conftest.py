import pytest

from tests.support.pages import Site
from tests.support.server import Corral
from tests.support.web import CONFIG


@pytest.fixture(scope="module")
def shared_site():
    with Site() as running:
        yield running


@pytest.fixture
def site(shared_site):
    shared_site.pages.clear()
    shared_site.visits.clear()
    return shared_site


@pytest.fixture(scope="module")
def web(tmp_path_factory, shared_site):
    search = f'[web_search]\nservice = "searxng"\nurl = "{shared_site.url()}"\nprice = 0.5\n'
    with Corral(tmp_path_factory.mktemp("web"), CONFIG + search) as running:
        yield running
