"""Children and budgets, as the terminal shows them. The team example's test covers graders and `log --thread`."""

import re

import pytest

from corral.testing import Call, Pause, plan
from tests.support.server import bash

ENTER, CTRL_C = "\r", "\x03"


@pytest.fixture
def lead(cli):
    tools = "[{type: agent_toolset_20260401, default_config: {permission_policy: {type: always_ask}}}]"
    team = "{type: coordinator, agents: [{type: self}]}"
    cli.write(".corral/agents/lead.md", f"---\ntools: {tools}\nmultiagent: {team}\n---\n")
    return "--agent", "lead"


def delegate(*replies):
    return Call("create_agent", {"agent": "lead", "message": plan(*replies)})


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_child_asks_for_approval_while_another_works(cli, lead, command):
    with cli.on_terminal(command, *lead, plan([delegate(Pause()), delegate(bash("echo ok"), "Found it.")])) as tty:
        tty.wait_for("Allow")
        assert re.search(r"\? bash needs approval for lead \w{6}", tty.text)
        tty.type("y" + ENTER)
        tty.wait_for("│   Found it.")
        tty.wait_for("└─ lead")
        assert "Allowed bash for lead" in tty.text
        tty.type(CTRL_C)
        tty.wait_for("in all")
        assert len(re.findall(r"[├└]─ lead +\w{6} +scripted +\$\d\.\d+ +idle", tty.text)) == 2


def test_a_script_approves_a_childs_call_and_follows_its_log(cli, lead):
    asked = cli.json("run", *lead, plan(delegate(bash("echo deep-$((6*7))"), Pause(1), "Found it.")), code=3)
    assert [call["name"] for call in asked["waiting"]] == ["bash"]
    child = re.search(r"▶ lead (\w+)", cli("log").stdout)[1]
    cli("approve", "--detach")
    assert "│ deep-42" in cli("log", "--thread", child, "-f").stdout


def test_a_conversation_goes_on_once_its_budget_is_raised(cli):
    with cli.on_terminal("--budget", "0.01", plan(*[bash("true")] * 3, "Got there.")) as tty:
        tty.wait_for("/budget USD raises it")
        tty.wait_for(" of $0.01")
        tty.type("Hurry up" + ENTER)
        tty.wait_for("has reached its budget")
        tty.wait_for("─\n> Hurry up")  # It was refused, and is back in the input.
        tty.type("\x15/budget 1" + ENTER)
        tty.wait_for("\nGot there.\n")
        tty.wait_for(" of $1.00")
