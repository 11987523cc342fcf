"""Commands against a server that `corral serve` runs."""

import json
import socket

import pytest

from corral.testing import Call, plan


def serve(shell, *arguments):
    server = shell.fork("serve", "--json", *arguments)
    return server, json.loads(server.stdout.readline())["url"]


@pytest.fixture
def dead_end():
    """The URL of a port that is ours, and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def test_a_new_key_reaches_a_server_across_its_restart(own_cli, dead_end):
    server, url = serve(own_cli, "--port", "0")
    try:
        key = own_cli("keys", "create", "--workspace", "team").stdout
        remote = own_cli.setting(CORRAL_URL=url + "/", CORRAL_API_KEY=key, ALL_PROXY=dead_end, NO_PROXY="", no_proxy="")
        assert all(check["ok"] for check in remote.json("doctor"))
        assert "CORRAL_API_KEY" in remote.setting(CORRAL_API_KEY="wrong")("ls", code=1).stderr
        assert "CORRAL_URL" in own_cli("ls", code=1).stderr

        steps = [Call("bash", {"command": command}) for command in ("echo before", "sleep 1; echo after")]
        watching = remote.fork("run", plan(*steps, "Across."))
        assert "echo before" in watching.stderr.readline()
        server.kill()
        server.communicate()
        server, _ = serve(own_cli, "--port", url.rpartition(":")[2])
        assert watching.stderr.read().count("│ after") == 1 and remote.finish(watching).stdout == "Across.\n"
    finally:
        server.terminate()
        server.communicate()


def test_a_wrong_address_is_explained(cli, dead_end, model):
    keyed = cli.setting(CORRAL_API_KEY="key")
    assert "Cannot reach the server" in keyed.setting(CORRAL_URL=dead_end)("ls", code=1).stderr
    assert "must be an http" in keyed.setting(CORRAL_URL="localhost:8420")("ls", code=2).stderr
    assert "CORRAL_API_KEY is not" in cli.setting(CORRAL_URL=dead_end)("ls", code=2).stderr
    assert keyed.setting(CORRAL_URL=model.url).json("doctor", code=1)[0]["ok"] is False
