from functools import partial

import pytest

from tests.support.directories import Project, Run
from tests.support.server import Corral


@pytest.fixture(scope="session")
def directory_server(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CORRAL_DATA", str(home / "data"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def start(directory_server):
    return partial(Run, directory_server)
