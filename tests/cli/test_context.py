"""Each command is a process, so a test covers several."""

import json

import pytest

from corral.operations import directives
from corral.testing import Call, Fail, Pause, ScriptedProvider, follow_plan, plan
from tests.support.server import Corral, bash
from tests.support.terminal import Shell, eventually


def script(request):
    if "working notes" not in request.system:
        return follow_plan(request)
    return Fail(400, "No summary today.") if "doomed" in json.dumps(request.body) else "Numbers were listed."


@pytest.fixture(scope="module")
def model():
    with ScriptedProvider(script) as provider:
        yield provider
    assert not provider.faults


@pytest.fixture(scope="module")
def shared_shell(tmp_path_factory, model):
    """Commands are pointed at the server, so that they neither check nor restart it."""
    shell = Shell.under(tmp_path_factory.mktemp("home"), model.config())
    shell("ls")
    yield shell.setting(CORRAL_URL=shell.server()["url"], CORRAL_API_KEY=shell.key())
    shell("down")


def seen(model):
    return "\n".join(item.text for item in model.requests[-1].items)


def in_view(cli, session_id):
    return "\n".join(part["text"] for part in cli.api("GET", f"/v1/sessions/{session_id}/context")["parts"])


def files(cli, session_id):
    tree = cli.api("GET", f"/v1/sessions/{session_id}/tree?path=/workspace")["data"]
    return [entry["path"].removeprefix("/workspace/") for entry in tree if entry["type"] == "file"]


def test_the_view_is_shown_compacted_and_cleared(cli, model):
    cli.write(".corral/agents/small.md", "---\ncontext: {policy: tiered, budget_tokens: 8000}\n---\n")
    state = Call("update_state", {"objective": "Count [bold]up", "decisions": [{"text": "Use seq"}]})
    listing = (bash(f"seq {n}0000 {n}0400; printf '\\033[2J'") for n in range(1, 13))
    live = cli("run", "--agent", "small", plan(state, *listing, "Counted.")).stderr
    assert "✓ update_state" in live and "• Masked" in live

    shown = cli("context").stdout
    for part in ("of 8,000 tokens", "policy tiered", "older parts", "masked, to free room", "Use seq (tentative)"):
        assert part in shown
    assert "Count [bold]up" in shown and "✓ failing_calls" in shown
    assert "older parts" not in cli("context", "--all").stdout
    past = cli("context", "--at", "4", "--full").stdout
    assert "\n10200\n" in past and "20200" not in past and "\x1b" not in past

    assert "Compacted: " in cli("compact", "--keep", "the last number").stderr
    assert "the last number" in seen(model)
    view = cli.json("context")
    assert view["state"]["objective"] == "Count [bold]up"
    assert any("Numbers were listed." in part["text"] for part in view["parts"])
    attached = cli.json("attach")
    assert attached["answer"] == "Counted."
    assert "undoes it" in cli("clear").stderr and "Numbers" not in in_view(cli, attached["session_id"])
    log = cli("log").stdout
    assert log.index("  Counted.") < log.index("• Earlier steps left the view") < log.index("• Cleared")


def test_pins_and_exclusions_are_made_listed_and_lifted(cli):
    session = cli.json("run", plan(bash("echo noise-$((6*7))"), "The port is 80."))["session_id"]
    assert "several events" in cli("pin", "--text", "No.", "--supersedes", "2", code=2).stderr
    old = cli("pin", "--text", "It is 8080.", "--supersedes", "3").stdout.strip()
    new = cli.json("pin", "--text", "It is 9090.", "--supersedes", old)["id"]
    assert cli("pin").stdout == f"{new}  It is 9090.\n" and "\nThe port is 80." not in in_view(cli, session)
    assert new in cli("unpin", "--id", old, code=2).stderr
    cli("unpin", "--id", new)
    assert "9090" not in in_view(cli, session) and "\nThe port is 80." in in_view(cli, session)

    exclusion = cli("exclude", "--step", "2", "--results").stdout.strip()
    assert cli("exclude").stdout == f"{exclusion}  1 event of step 2\n" and "noise-42" not in in_view(cli, session)
    cli("include", "--id", exclusion)
    assert "noise-42" in in_view(cli, session)


def test_a_rewind_is_marked_undone_and_edited(cli, model):
    session = cli.json("run", plan(bash("touch a"), bash("touch b"), "Made."))["session_id"]
    told = cli("rewind", "--to", "3").stderr
    assert "end of step 2, with the files. Undone: steps 3-4." in told and "spent on models" in told
    assert files(cli, session) == ["a"] and cli.json("attach")["status"] == "idle"
    log = cli("log").stdout
    assert "  2  ✓ bash touch a" in log and "  3↩ ✓ bash touch b" in log and "  4↩ Made." in log
    assert "Brought back: steps 3-4" in cli(*told.split("`")[1].split()[1:]).stderr
    assert files(cli, session) == ["a", "b"]

    assert "Its last step is 4" in cli("rewind", "--to", "9", code=2).stderr
    assert "nearest is step 1" in cli("rewind", "--to", "3", "--edit", code=2).stderr
    assert "nothing was changed" in cli.setting(VISUAL="false")("rewind", "--to", "1", "--edit", code=2).stderr
    editing = cli.setting(VISUAL="sed -i s/touch/ls/g\\;s/Made/Listed/")
    rerun = editing("rewind", "--to", "1", "--edit", "--keep-files")
    assert rerun.stdout == "Listed.\n" and "Undone: steps 1-4" in rerun.stderr
    assert model.requests[-1].results == ["a\n", "b\n"]


def test_a_fork_or_a_handoff_becomes_the_latest_session(cli, model):
    source = cli.json("run", "--name", "source", plan(bash("touch a"), bash("touch doomed"), "Made."))["session_id"]
    assert "no-such-model" in cli("fork", "-m", "no-such-model", code=1).stderr
    fork = cli.json("fork", "--at", "2", "-m", "scripted-chat", "--name", "twig")["session_id"]
    assert cli.json("run", "-c", "--allow", "example.com", plan("Here."))["session_id"] == fork
    assert model.requests[-1].protocol == "openai" and files(cli, fork) == ["a"]
    environment = cli.api("GET", f"/v1/sessions/{source}")["environment_id"]
    assert cli.api("GET", f"/v1/environments/{environment}")["config"]["networking"]["allowed_hosts"] == []

    handed = cli("handoff", "source", "--goal", "Ship it.")
    assert "No summary today." in handed.stderr and files(cli, handed.stdout.strip()) == ["a", "doomed"]
    assert "briefing" in cli("context").stdout and cli.json("attach")["status"] == "idle"
    log = cli("log").stdout
    assert f"Took over from {source}, with the goal: Ship it." in log and "! The summary by scripted was not" in log


def test_a_question_needs_input_and_a_loop_is_one_failure(cli):
    cli.write(".corral/agents/curious.md", "---\ncontext: {tools: [ask_user]}\n---\n")
    question = plan(["Hmm.", Call("ask_user", {"question": "Which port?"})])
    asked = cli("run", "--agent", "curious", "--name", "curious", question, "--json", code=3)
    assert json.loads(asked.stdout)["question"] == "Which port?" and asked.stderr.count("Which port?") == 1
    assert "`corral run -r curious ANSWER`" in asked.stderr and cli.json("ls", "curious")[0]["status"] == "needs_input"

    looped = cli("run", "-c", plan(*[bash("false")] * 9), code=1).stderr
    assert "! Warned the model" in looped and looped.count("Stopped a loop") == 1
    errors = [json.loads(line)["type"] for line in cli("log", "--errors", "--json").stdout.splitlines()]
    assert errors == ["agent.tool_result"] * 8 + ["session.error"]


def _be_impatient():
    directives.PATIENCE_SECONDS = 0.1


@pytest.fixture
def impatient(cli, tmp_path):
    """Commands, and the model, of a server that soon answers that a directive is still queued."""
    with Corral(tmp_path, prepare=_be_impatient) as corral:
        yield cli.setting(CORRAL_URL=corral.url, CORRAL_API_KEY=corral.key), corral.model


def test_a_running_session_queues_a_pin_and_refuses_a_rewind_or_another_model(impatient):
    cli, model = impatient
    session = cli("run", "--detach", plan(["slowly", Pause()])).stdout.strip()
    eventually(lambda: model.requests and "slowly" in seen(model))
    assert "Queued" in cli("pin", "--text", "Be quick.").stderr
    assert "corral stop" in cli("rewind", "--to", "1", code=1).stderr
    assert "Leave out -m" in cli("run", "-c", "-m", "scripted-chat", "hi", code=2).stderr
    cli("stop")
    assert "Be quick." in cli("context", session, "--full").stdout
