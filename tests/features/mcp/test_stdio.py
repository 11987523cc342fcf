import json
from pathlib import Path

import pytest

from corral import settings
from corral.domain.errors import Misconfigured
from tests.support.mcp_agents import attached, call, corral_with, problems, results, session_on, stdio_command
from tests.support.mcp_server import CURRENT
from tests.support.server import said, wait_for


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_program_gets_only_its_own_variables_and_is_replaced_when_it_dies(tmp_path):
    declared = f"""
        [mcp.servers.port]
        command = {stdio_command(CURRENT)}
        cwd = "{tmp_path}"
        env = {{ HARBOUR = "north" }}
        secret_env = ["PORT_TOKEN"]
    """
    with corral_with(tmp_path, declared, {"PORT_TOKEN": "hush-0123456789", "UNRELATED": "x"}) as corral:
        first, forked, died, second = results(
            session_on(corral, "stdio:port"), call("process"), call("fork"), call("die"), call("process")
        )
        first, second = json.loads(said(first)), json.loads(said(second))
        assert first["cwd"] == str(tmp_path) and first["pid"] != second["pid"]
        assert (first["environ"]["HARBOUR"], first["environ"]["PORT_TOKEN"]) == ("north", "[redacted]")
        assert not first["environ"].keys() & {"UNRELATED", "CORRAL_API_KEY"}
        assert "exited with code 3" in said(died) and "outcome is unknown" in said(died)
        assert "out of cheese [redacted]" in corral.log()
        wait_for(lambda: not any(map(running, json.loads(said(forked)))))


@pytest.mark.parametrize("ending", ["idle", "stop", "crash"])
def test_no_process_is_left_behind(tmp_path, ending):
    with corral_with(tmp_path, idle_seconds=2 if ending == "idle" else 600) as corral:
        pids = json.loads(said(results(session_on(corral, f"stdio:{CURRENT}"), call("fork"))[0]))
        assert running(pids[1])
        if ending != "idle":
            getattr(corral, ending)()
        wait_for(lambda: not any(map(running, pids)))


def test_a_program_that_cannot_run_is_explained(tmp_path):
    declared = """
        [mcp.servers]
        absent.command = ["/no/such/program"]
        failing.command = ["sh", "-c", "exit 9"]
        keyless = { command = ["true"], secret_env = ["NOT_SET_ANYWHERE"] }
    """
    with corral_with(tmp_path, declared) as corral:
        names = ("absent", "failing", "keyless", "undeclared")
        events = corral.session(corral.agent(**attached({name: f"stdio:{name}" for name in names}))).turn("hello")
    absent, failing, keyless, undeclared = (problem.message for problem in problems(events))
    assert "No such file" in absent and "exited with code 9" in failing
    assert "NOT_SET_ANYWHERE" in keyless and "[mcp.servers.undeclared]" in undeclared
    assert events[-1].stop_reason.type == "end_turn"


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('[mcp.servers.files]\ncommand = "npx files"', "mcp.servers.files.command"),
        ("[mcp]\ncall_seconds = 9\nmax_call_seconds = 3", "must not exceed max_call_seconds"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, toml, complaint):
    (tmp_path / "corral.toml").write_text(toml)
    with pytest.raises(Misconfigured, match=complaint):
        settings.load(tmp_path / "corral.toml")
