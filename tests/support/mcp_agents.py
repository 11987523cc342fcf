"""Servers, agents and calls for the tests of MCP."""

import json
import sys

from corral.testing import Call, plan
from tests.support import mcp_server
from tests.support.server import Corral, only

ALLOW = {"permission_policy": {"type": "always_allow"}}
PATIENT = {"first_list_seconds": 60, "list_seconds": 60}


def corral_with(home, more="", environ=None, **settings):
    """Its stdio servers are named for their protocol versions."""
    lines = ['[egress]\nallow_private = ["127.0.0.1/32"]', "[mcp]"]
    lines += [f"{name} = {value}" for name, value in (PATIENT | settings).items()]
    for version in (mcp_server.CURRENT, mcp_server.PREVIOUS):
        lines += [f"[mcp.servers.{version}]", f"command = {stdio_command(version)}"]
    return Corral(home, "\n".join([*lines, more]), **environ or {})


def stdio_command(version):
    return json.dumps([sys.executable, "-P", mcp_server.__file__, version])


def attached(urls, **toolset):
    return {
        "mcp_servers": [{"type": "url", "name": name, "url": url} for name, url in urls.items()],
        "tools": [{"type": "mcp_toolset", "mcp_server_name": name, "default_config": ALLOW} | toolset for name in urls],
    }


def session_on(corral, url, **more):
    return corral.session(corral.agent(**attached({"port": url})), **more)


def call(tool, /, **arguments):
    return Call(f"port__{tool}", arguments)


def results(session, *replies):
    events = session.turn(plan(*replies))
    assert events[-1].stop_reason.type == "end_turn", events[-5:]
    return only(events, "agent.mcp_tool_result")


def problems(events):
    return [event.error for event in only(events, "session.error")]


def bearer(corral, url, token):
    vault = corral.beta.vaults.create(display_name="vault")
    auth = {"type": "static_bearer", "token": token, "mcp_server_url": url}
    return corral.beta.vaults.credentials.create(vault.id, auth=auth)
