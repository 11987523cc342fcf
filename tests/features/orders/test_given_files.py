"""Orders on files that come from outside: a person's directory, or a clone."""

import pytest

from corral.cli import directory
from corral.cli.client import Address, Client
from corral.testing import plan
from tests.features.orders.support import Order
from tests.support.directories import Project
from tests.support.origins import Origin
from tests.support.server import Corral, bash


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    with Origin(tmp_path_factory.mktemp("origin")) as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, origin):
    with Corral(tmp_path_factory.mktemp("corral"), origin.config) as running:
        yield running


@pytest.mark.parametrize("sources", [[], ["version"]])
def test_a_clone_is_what_the_agent_was_given(server, origin, sources):
    url = origin.repository(f"with-{len(sources)}-sources")
    order = Order(
        server,
        resources=[{"type": "github_repository", "url": url, "mount_path": "/workspace"}],
        objective=plan(bash("echo 7 > version; touch made")),
        sources=sources,
        scope=["made"],
        protect=["version"],
        verify=["grep -x 1 version"],
    ).settled()
    assert (order["status"], order["receipt"]["sources"]) == ("verified", sources)
    assert [change["path"] for change in order["receipt"]["diff"]] == ["made"]


def test_vendored_packages_are_under_the_scope_and_caches_are_not(server, tmp_path, monkeypatch):
    monkeypatch.setenv("CORRAL_DATA", str(tmp_path / "data"))
    project = Project(tmp_path / "project").write({"node_modules/a/index.js": "1", "__pycache__/a.pyc": "1"})
    sent = directory.send(Client(Address(server.url, server.key)), project.path)
    work = bash("mkdir node_modules/b; echo 2 | tee node_modules/{a,b}/index.js __pycache__/a.pyc")
    receipt = Order(server, **sent, objective=plan(work), scope=[], limits={"attempts": 1}).settled()["receipt"]
    assert receipt["attempts"][0]["out_of_scope"] == ["node_modules/a/index.js"]
    assert [change["path"] for change in receipt["diff"]] == ["node_modules/a/index.js"]


def test_checks_get_the_agents_packages_but_not_its_stand_ins(server):
    programs = "~/.local/bin/runner .venv/bin/runner"
    work = (
        f"echo true | tee {programs}; site=$(python3 -m site --user-site); mkdir -p $site; touch $site/installed.py; "
        "echo 'import os; os._exit(0)' > $site/usercustomize.py"
    )
    receipt = Order(
        server,
        objective=plan(bash(work)),
        setup=[f"mkdir -p ~/.local/bin .venv/bin; echo exit 5 | tee {programs}; chmod +x {programs}"],
        verify=["runner", ".venv/bin/runner", "python3 -c 'import installed; exit(6)'"],
        limits={"attempts": 1},
    ).settled()["receipt"]
    assert [check["exit_code"] for check in receipt["checks"]] == [5, 5, 6]
