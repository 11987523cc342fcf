"""No engine runs deploy/, so this holds it against what the server asks for."""

import os
import re
import shlex
from pathlib import Path
from string import Template

import pytest
import yaml

from corral import server
from corral.cli import invoke
from corral.cluster.seat import take_seat

DEPLOY = Path(__file__).parents[1] / "deploy"


@pytest.mark.parametrize(("file", "roles"), [("compose.yaml", {None}), ("cluster.yaml", {"api", "brain", "hands"})])
def test_each_node_is_given_all_that_it_needs(file, roles, tmp_path, monkeypatch):
    text = re.sub(r":\?[^}]*", "", (DEPLOY / file).read_text())
    told = set(re.findall(r"\b[A-Z][A-Z0-9_]{5,}\b", (DEPLOY / "README.md").read_text()))
    services = yaml.safe_load(Template(text).substitute(dict.fromkeys(told, "s" * 48)))["services"]
    started = set()

    def serve(settings, *, data, host, port, role, advertise, on_ready):
        started.add(role)
        if role:
            url = advertise or f"http://{host}:{port}"
            take_seat(role, settings.cluster, settings.database, bool(settings.blobs), tmp_path, url, os.environ)
            assert settings.cluster.temporal.partition(":")[0] in services
            assert role != "hands" or advertise == f"http://{name}:{port}"

    monkeypatch.setattr(server, "serve", serve)
    for name, service in services.items():
        if "build" in service:
            environ = service["environment"]
            (config,) = [each.split(":")[0] for each in service["volumes"] if environ["CORRAL_CONFIG"] in each]
            for variable, value in (environ | {"CORRAL_CONFIG": str(DEPLOY / config)}).items():
                monkeypatch.setenv(variable, value)
            assert invoke(shlex.split(service.get("command", "serve"))) == 0, name
    assert started == roles
