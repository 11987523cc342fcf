import json
import signal

import pytest

from corral.testing import Call, Fail, Pause, Stop, plan
from tests.support.terminal import eventually


def bash(command):
    return Call("bash", {"command": command})


def is_asked(model, task):
    return any(task in request.texts("user") for request in model.requests)


def test_only_the_answer_goes_to_stdout(cli):
    done = cli("run", plan(["Let me work it out.", bash("echo $((6*7))")], "It is forty-two."))
    assert done.stdout == "It is forty-two.\n"
    for progress in ("Let me work it out.", "✓ bash echo $((6*7))", "│ 42", "Done", "1 call", "$0.0"):
        assert done.stderr.count(progress) == 1
    assert "forty-two" not in done.stderr and "\x1b" not in done.stderr


def test_json_describes_the_turn(cli):
    result = cli.json("run", "-m", "scripted-chat", "--name", "described", plan("Hello."))
    assert (result["status"], result["answer"], result["name"]) == ("done", "Hello.", "described")
    [listed] = cli.json("ls", "described")
    assert (listed["session_id"], listed["model"], listed["status"]) == (result["session_id"], "scripted-chat", "done")
    assert listed["cost_usd"] == pytest.approx(result["cost_usd"]) and result["cost_usd"] > 0


def test_a_session_is_continued_by_directory_name_or_id(cli):
    first = cli.json("run", "--name", "kept", plan(bash("echo remembered > note")))["session_id"]
    elsewhere = cli.within(cli.cwd / ("deep" * 50) / ("deep" * 50) / ("deep" * 50))
    assert "No session was started in this directory" in elsewhere("run", "-c", "hi", code=2).stderr
    second = elsewhere.json("run", "hi")["session_id"]

    assert "│ remembered" in cli("run", "-c", plan(bash("cat note"))).stderr
    assert elsewhere.json("run", "-c", "hi")["session_id"] == second
    assert elsewhere.json("run", "-r", "kept", "hi")["session_id"] == first
    assert elsewhere.json("run", "-r", first[5:13], "--name", "renamed", "hi")["name"] == "renamed"
    assert "already named renamed" in cli("run", "--name", "renamed", "hi", code=2).stderr
    assert " scripted-chat " in cli("run", "-c", "-m", "scripted-chat", "hi").stderr


def test_stdin_is_read_only_when_asked_for(cli, model):
    cli("run", stdin="\ufeffall of it\n")
    cli.finish(cli.start("run", "Review", "this:", "-", piped=True), stdin="+ a line\n")
    assert "stdin is not read" in cli("run", "just this", stdin="not this").stderr
    assert all(is_asked(model, task) for task in ("all of it", "Review this:\n\n+ a line", "just this"))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", " "], "The prompt is empty"),
        (["run", "-c", "-r", "x", "hi"], "not both"),
        (["run", "--name", "two words", "hi"], "--name takes"),
        (["run", "--agent", "absent", "hi"], ".corral/agents/absent.md"),
        (["log", "%\udcff"], "No session has the name or id"),
        (["rm", ""], "No session has the name or id"),
        (["atach"], "Did you mean 'attach'"),
    ],
)
def test_a_mistake_is_named_and_exits_2(cli, arguments, complaint):
    assert complaint in cli(*arguments, code=2).stderr


def test_an_unknown_model_is_an_error_in_json_too(cli):
    assert "no-such-model" in cli.json("run", "-m", "no-such-model", "hi", code=1)["error"]["message"]


def test_a_failed_turn_exits_1_and_is_found_among_the_errors(cli):
    task = plan([bash("echo fine"), bash("echo broken; false")], Fail(400, "No such luck"))
    result = cli.json("run", task, code=1)
    assert (result["status"], result["answer"]) == ("failed", None) and "No such luck" in result["error"]
    errors = cli("log", "--errors").stdout
    assert "│ broken" in errors and "No such luck" in errors and "fine" not in errors


def test_a_refusal_is_no_answer(cli):
    done = cli("run", plan(["I would rather", Stop("refusal")]), code=1)
    assert done.stdout == "" and "The model refused" in done.stderr


def test_log_numbers_the_steps_and_can_show_everything(cli):
    cli("run", plan(["Counting.", bash("seq 1001 1100")], "Counted."))
    lines = cli("log").stdout.splitlines()
    assert [line[:13] for line in lines if line[:5].strip()] == ["  1  > Follow", "  2  Counting", "  3  Counted."]
    assert "       │ … 80 more lines" in lines
    assert "│ 1050" in cli("log", "--full").stdout
    assert json.loads(cli("log", "--json").stdout.splitlines()[-1])["type"] == "session.status_idle"


def test_a_detached_run_can_be_followed_and_attached(cli):
    session_id = cli("run", "--detach", plan(bash("sleep 1.5; echo woke"), "Rested.")).stdout.strip()
    following = cli.fork("log", "-f", session_id)
    attached = cli("attach")
    assert attached.stdout == "Rested.\n" and attached.stderr.count("│ woke") == 1
    assert cli.finish(following).stdout == cli("log", "-f").stdout
    assert cli("attach").stdout == "Rested.\n"


def test_stop_ends_the_turn_for_whoever_watches(cli, model):
    watching = cli.start("run", "--json", task := plan(Pause()))
    eventually(lambda: is_asked(model, task))
    assert "is running" in cli("rm", code=1).stderr
    assert cli.json("stop")["stopped"]
    assert json.loads(cli.finish(watching, code=130).stdout)["status"] == "interrupted"
    assert not cli.json("stop")["stopped"]
    assert cli("run", "-c", plan("Back.")).stdout == "Back.\n"


def test_rm_with_force_deletes_a_running_session_with_a_queued_message(cli):
    session_id = cli.json("run", "-d", plan(Pause()))["session_id"]
    cli("run", "-d", "-c", plan(Pause()))
    assert session_id[5:13] in cli("ls").stdout
    assert cli.json("rm", "-f") == {"session_id": session_id, "deleted": True}
    assert session_id[5:13] not in cli("ls", "--all").stdout


def test_a_watcher_that_is_killed_loses_nothing(cli, model):
    watching = cli.start("run", task := plan([Pause(1), "Still here."]))
    eventually(lambda: is_asked(model, task))
    watching.send_signal(signal.SIGHUP)
    cli.finish(watching, code=-signal.SIGHUP)
    assert cli("attach").stdout == "Still here.\n"


def test_without_a_terminal_approval_exits_3_and_names_the_next_command(cli, careful, model):
    task = plan([bash("echo first"), bash("echo second")], bash("echo third"), "Finished.")
    asked = cli(*careful, "--name", "gated", task, code=3)
    assert asked.stdout == "" and "echo second" in asked.stderr and "corral approve gated" in asked.stderr
    assert "waits for an answer" in cli("run", "-c", "hello?", code=2).stderr

    first, second = cli.json("attach", code=3)["waiting"]
    assert cli.json("approve", "--call", first["id"], code=3)["waiting"][-1] == second
    assert "│ second" in cli("approve", code=3).stderr
    assert cli("deny", "--reason", "Two are enough").stdout == "Finished.\n"
    assert "Two are enough" in model.requests[-1].results[-1]
    assert "Nothing in session gated waits" in cli("approve", code=1).stderr


def test_a_custom_tool_needs_input_that_the_terminal_cannot_give(cli, with_client):
    assert "an API client to run lookup" in cli("run", *with_client, plan(Call("lookup")), code=3).stderr
    assert cli.json("stop")["stopped"]


def test_the_local_extra_is_asked_for_only_by_a_local_model(cli):
    setup = cli.write("setup", '#!/bin/sh\necho "setup $1" >&2\n')
    setup.chmod(0o755)
    checkout = cli.setting(CORRAL_SETUP=str(setup))
    assert "setup local" not in checkout("run", "hi").stderr
    refused = checkout("run", "-m", f"local/{setup}", "hi", code=1).stderr
    assert refused.startswith("setup local\n") and "is not a GGUF file" in refused


def test_a_run_that_is_refused_says_why_and_leaves_no_environment(cli):
    before = cli.api("GET", "/v1/environments")["data"]
    assert "No provider serves" in cli("run", "-m", "mistyped", "hi", code=1).stderr
    assert "--memory ''" in cli("run", "--memory", "", "hi", code=2).stderr
    assert cli.api("GET", "/v1/environments")["data"] == before


def test_help_brackets_an_optional_argument_once(cli):
    assert cli("help", "log").stdout.startswith("Usage: corral log [OPTIONS] [SESSION]\n")
