import json

import pytest

from corral.testing import plan
from tests.support.server import bash
from tests.support.sites import API, OTHER, Site, egress_config
from tests.support.terminal import Shell


@pytest.fixture
def networked(tmp_path, model):
    shell = Shell.under(tmp_path, f"{model.config()}\n{egress_config(tmp_path)}")
    yield shell
    shell("down")


def test_allow_opens_a_host_to_one_session_and_the_log_shows_each_decision(networked):
    with Site() as site:
        both = bash(f"curl -sS {site.url()} {site.url(OTHER)}")
        networked("run", "--name", "first", "--allow", API.upper(), plan(both))
        networked("run", "-c", "--allow", OTHER, plan(both))
        networked("run", plan(both))
        assert [seen.headers["host"].partition(":")[0] for seen in site.seen] == [API, API, OTHER]
    lines = [line.split()[1:3] for line in networked("log", "first", "--egress").stdout.splitlines()]
    verdicts = [("allowed", API), ("denied", OTHER), ("allowed", API), ("allowed", OTHER)]
    assert lines == [[verdict, f"{host}:{site.port}"] for verdict, host in verdicts]
    (denial,) = networked("log", "first", "--egress", "--errors", "--json").stdout.splitlines()
    assert "rule: networking.allowed_hosts" in json.loads(denial)["decisions"][1]["reason"]


def test_allow_takes_only_a_host(cli):
    assert "no scheme, port or path" in cli("run", "--allow", "https://example.com/", "hi", code=2).stderr
