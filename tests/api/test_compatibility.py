"""Holds the tables of docs/compatibility.md against the server, the source and the pinned SDK."""

import json
import re
from pathlib import Path

import anthropic
import pytest

import corral as package
from tests.support.server import Corral

PAGE = (Path(__file__).parents[2] / "docs" / "compatibility.md").read_text()
SDK_CALL = re.compile(r'self\._(get|post|delete|put|patch)\w*\(\s*(?:path_template\(\s*)?f?"(/v1/[^"?]+)')
BODIES = {"/v1/agents": {"name": "agent", "model": "scripted"}, "/v1/environments": {"name": "environment"}}


def table(heading):
    """The cells of each row under the heading."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [row.strip("| ").split(" | ") for row in re.findall(r"^\| .*", section, re.MULTILINE)[1:]]


def sources(module):
    return [path.read_text() for path in Path(module.__file__).parent.rglob("*.py")]


def shape(path):
    return re.sub(r"\{\w+\}", "{}", path)


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running.http


def test_each_listed_feature_is_refused_by_name_and_no_other_is(http):
    refused = table("What is refused")
    for feature, route, field in ([cell.replace("`", "") for cell in row] for row in refused):
        response = http.post(route, json=BODIES[route] | json.loads(f"{{{field}}}"))
        error = response.json()["error"]
        assert (response.status_code, error["details"]["error_code"]) == (400, "unsupported")
        assert feature.lower() in error["message"]
    assert sum(source.count("raise Unsupported(") for source in sources(package)) == len(refused)


def test_the_sdks_routes_are_served_and_described_but_for_those_listed(http):
    listed = {route for routes, _ in table("What is not served") for route in re.findall("`(.*?)`", routes)}
    theirs = {(method, shape(path)) for text in sources(anthropic.resources) for method, path in SDK_CALL.findall(text)}
    ours = {
        (method, shape(path)) for path, item in http.get("/openapi.json").json()["paths"].items() for method in item
    }
    assert {"/".join(path.split("/")[:3]) for _, path in theirs - ours} == listed
    for route in listed:
        response = http.get(route)
        assert (response.status_code, route in response.json()["error"]["message"]) == (404, True)
