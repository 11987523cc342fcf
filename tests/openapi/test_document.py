"""The OpenAPI document is true, and no request that is made from it gets a 500."""

import subprocess

import jsonschema
import pytest

from tests.openapi.explore import apart
from tests.support.server import TOOLSET, Corral, custom_tool

ASKING = {"permission_policy": {"type": "always_ask"}}
AGENT = {"name": "agent", "model": "scripted"}
MCP = {"mcp_servers": [{"type": "url", "name": "docs", "url": "https://mcp.example.com"}]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral")) as running:
        yield running


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


@pytest.mark.timeout(300)
def test_generated_requests_get_documented_answers():
    options = ["--phases", "fuzzing", "--max-examples", "3", "--seed", "1", "--no-shrink"]
    ran = subprocess.run(apart(options), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_short_forms_that_are_accepted_are_documented(server, document):
    place = {"agent": server.agent().id, "environment_id": server.environment().id}
    fetch = {"name": "web_fetch", "url_sources": {"user_input": "all", "server_tool_results": "none"}}
    for path, body in [
        ("/v1/agents", AGENT | {"tools": [TOOLSET, custom_tool("weather", permission_policy=None)]}),
        ("/v1/agents", AGENT | {"tools": [TOOLSET | {"default_config": ASKING, "configs": [{"name": "bash"}, fetch]}]}),
        ("/v1/agents", AGENT | MCP | {"tools": [{"type": "mcp_toolset", "mcp_server_name": "docs", "configs": None}]}),
        ("/v1/agents", AGENT | {"model": {"id": "scripted", "effort": "high"}}),
        ("/v1/agents", AGENT | {"multiagent": {"type": "coordinator", "agents": [place["agent"]]}}),
        ("/v1/agents", AGENT | {"skills": [{"type": "anthropic", "skill_id": "pdf", "version": None}]}),
        ("/v1/environments", {"name": "bare", "config": {"type": "cloud", "networking": None, "packages": None}}),
        ("/v1/sessions", place),
        ("/v1/work_orders", place | {"objective": "Rest.", "limits": {"time": "1h30m"}}),
    ]:
        assert server.http.post(path, json=body).status_code == 200, body
        schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(body)


def test_only_the_probes_are_open_and_the_document_says_so(server, document):
    operations = {(path, method): each for path, item in document["paths"].items() for method, each in item.items()}
    assert {path for (path, _), each in operations.items() if "security" not in each} == {"/healthz", "/readyz"}
    for (path, method), each in operations.items():
        status = server.http.request(method, path, headers={"x-api-key": ""}).status_code
        assert status == (401 if "security" in each else 200), path
