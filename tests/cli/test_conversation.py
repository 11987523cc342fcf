"""`corral` alone, on an emulated terminal."""

import io
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from corral.cli import COMMANDS, bare
from corral.cli.conversation.scene import Scene
from corral.cli.display import markdown
from corral.cli.failure import Usage
from corral.testing import Call, Pause, follow_plan, plan
from tests.support.server import bash
from tests.support.terminal import eventually

ENTER, ALT_ENTER, UP, DOWN, ESC, CTRL_C, CTRL_D = "\r", "\x1b\r", "\x1b[A", "\x1b[B", "\x1b", "\x03", "\x04"
IDLE = "Give the agent a task"


@pytest.fixture
def replies(model):
    """By message, the model's replies to it. Any other message is answered with itself."""
    scripted = {}

    def script(request):
        last = max(index for index, item in enumerate(request.items) if item.kind == "user")
        text, done = (
            request.items[last].text.split("</pinned>")[-1].strip(),
            sum(item.kind == "result" for item in request.items[last:]),
        )
        return scripted[text][done] if text in scripted else f"Heard: {text}"

    model.script = script
    yield scripted
    model.script = follow_plan


def say(tty, text, then):
    tty.type(text + ENTER)
    tty.wait_for(then)
    tty.wait_for(IDLE)


def test_a_conversation_from_the_first_word_to_the_next_day(cli, replies, model):
    hostile = "\x1b]0;title\x07&#13;[bold]List<T>"
    edit = Call("edit", {"file_path": "a.py", "old_string": "x = 1\ny = 2", "new_string": "x = 1\ny = 3"})
    replies["Fix it"] = [
        Call("write", {"file_path": "a.py", "content": "x = 1\ny = 2\n"}),
        edit,
        ["# Fixed\n\nIt was **wrong**.\n\n", Pause(0.1), f"- see `a.py`\n- {hostile}\n\n```python\ny = 3\n```"],
    ]
    with cli.on_terminal("Fix it") as tty:
        tty.wait_for("\ny = 3")
        tty.wait_for(IDLE)
        assert "│  x = 1\n  │ -y = 2\n  │ +y = 3" in tty.text
        assert tty.text.count("Fixed\n\nIt was wrong.\n\n • see a.py\n • [bold]List<T>") == 1 and not tty.screen.title
        tty.wait_for("scripted · context ")
        tty.wait_for(" · $0.0")

        say(tty, f"one{ALT_ENTER}two\\{ENTER}\x1b[200~three\rfour\x1b[201~", then="Heard: one")
        assert model.requests[-1].texts("user")[-1] == "one\ntwo\nthree\nfour"
        say(tty, "/etc/hosts is a path", then="Heard: /etc/hosts")
        asked = len(model.requests)
        say(tty, "/compcat", then="Did you mean /compact?")
        say(tty, "/name daily", then=" · daily")
        say(tty, "/pin Don't use tabs", then="Pinned.")
        say(tty, "/model scripted-chat", then="scripted-chat · context")
        say(tty, "/help", then="Ctrl-G")
        tty.type("/shell" + ENTER)
        tty.wait_for("/workspace")
        say(tty, "echo in-$(cat a.py | wc -l); exit", then="in-2")
        assert len(model.requests) == asked
        tty.type(CTRL_D)
        assert tty.exit_code() == 0 and "`corral -r daily` takes it up again" in tty.text
    assert stat.S_IMODE(Path(cli.env["CORRAL_DATA"], "history").stat().st_mode) == 0o600

    with cli.on_terminal("-c") as tty:
        tty.wait_for("Heard: /etc/hosts")
        tty.type(UP * 7)
        tty.wait_for("> /etc/hosts is a path", times=2)
        say(tty, " again", then="Heard: /etc/hosts is a path again")
        assert model.requests[-1].model == "scripted-chat" and "Don't use tabs" in str(model.requests[-1].body)
        say(tty, "/fork", then="`/resume daily` takes it up again")
        say(tty, "/new", then="/resume")
        tty.type("/exit" + ENTER)
        assert tty.exit_code() == 0
    assert "Forked here" in cli("log").stdout  # The new session was never used, and so is gone.


def test_typing_while_the_agent_works_then_interrupting_and_detaching(cli, replies, model):
    replies["Work on"] = [bash("until [ -e /tmp/go ]; do sleep 0.05; done")]
    replies["Stall now"] = [["First part.\n\nSecond\npart", Pause()]]
    with cli.on_terminal("Work on") as tty:
        tty.wait_for("○ bash until")
        tty.type("Also this" + ENTER + "half typed")
        tty.wait_for("> Also this  queued")
        tty.type(ESC)
        tty.wait_for("Heard: Also this")
        tty.wait_for("> half typed")
        assert "queued" not in tty.text

        tty.type("\x15Stall now" + ENTER)
        tty.wait_for("First part.\n\nSecond\npart")
        tty.type(CTRL_C)
        tty.wait_for("Interrupted.", times=2)
        tty.wait_for("Ctrl-C again to leave")
        assert tty.text.count("First part.") == tty.text.count("Second\npart") == 1

        tty.type("Stall now" + ENTER)
        tty.wait_for("First part.", times=2)
        tty.type(CTRL_D)
        assert tty.exit_code() == 0 and "is still at work" in tty.text and not tty.screen.cursor.hidden
    with cli.on_terminal("-c") as tty:
        tty.wait_for("Ctrl-C to interrupt")
        tty.type(CTRL_C + CTRL_C)
        assert tty.exit_code() == 130
    eventually(lambda: cli("log").stdout.count("Interrupted.") == 3)


def test_approvals_and_questions_are_answered_in_place(cli, replies, model):
    tools = "[{type: agent_toolset_20260401, default_config: {permission_policy: {type: always_ask}}}]"
    cli.write(".corral/agents/careful.md", f"---\ntools: {tools}\ncontext: {{tools: [ask_user]}}\n---\n")
    replies["Go on"] = [
        [Pause(0.5), bash("rm x #\r\x1b[2Kls")],
        bash("echo first-$((1+1))"),
        bash("echo second-$((1+2))"),
        Call("ask_user", {"question": "Which colour?"}),
    ]
    with cli.on_terminal("--agent", "careful") as tty:
        tty.wait_for(IDLE)
        tty.type("Go on" + ENTER + "y")  # Typed ahead of the question.
        tty.wait_for("Allow bash?")
        assert r"rm x #\r\x1b[2Kls" in tty.text
        tty.type(ENTER)
        tty.wait_for("> y  queued")
        replies["y"] = replies["Go on"][1:]
        tty.type("Leave x alone" + ENTER)
        tty.wait_for("Allow bash?")
        tty.wait_for("echo first")
        tty.type("a" + ENTER)
        tty.wait_for("│ second-3")
        tty.wait_for("? Which colour?")
        tty.wait_for("Your answer")
        say(tty, "Blue", then="Heard: Blue")
    assert "Leave x alone" in model.requests[-1].results[0]


def test_rewind_offers_the_messages_and_runs_on_from_an_edited_one(cli, replies, model):
    replies["Make a file"] = [bash("echo made > f"), "Made."]
    replies["Make a list"] = [bash("ls f"), "Listed."]
    with cli.on_terminal("Say hello") as tty:
        tty.wait_for("Heard: Say hello")
        say(tty, "Make a file", then="Made.")
        say(tty, "Thank you", then="Heard: Thank you")
        tty.type("/rewind" + ENTER)
        tty.wait_for("> /rewind 6")
        tty.type(DOWN)
        tty.wait_for("> /rewind 3")
        tty.type(ENTER)
        tty.wait_for("Changing step 3.")
        assert "↩" not in cli("log").stdout
        say(tty, "\x17list", then="Listed.")
        assert tty.text.count("Rewound to the end of step 2") == 1
    assert model.requests[-1].texts("user") == ["Say hello", "Make a list"]
    assert "No such file" in model.requests[-1].results[0]


def test_a_directory_goes_in_with_later_edits_and_changes_come_back(cli, replies, model):
    source = cli.write("calc.py", "rate = 1\n")
    replies["Double it"] = [bash("sed -i s/1/2/ calc.py; cat notes"), "Doubled."]
    with cli.on_terminal("-C", ".") as tty:
        tty.wait_for("works on a copy of")
        cli.write("notes", "written meanwhile\n")
        say(tty, "Double it", then="changed 1 file")
        assert "written meanwhile" in model.requests[-1].results[-1]
        say(tty, "/diff", then="-rate = 1\n+rate = 2")
        assert source.read_text() == "rate = 1\n"
        tty.type("/apply" + ENTER + CTRL_D)
        assert tty.exit_code() == 0
    assert source.read_text() == "rate = 2\n"


def test_closing_the_terminal_leaves_no_unused_session(cli):
    with cli.on_terminal("--name", "unused") as tty:
        tty.wait_for(IDLE)
        tty.hang_up()
        eventually(lambda: not tty.process.is_alive())
    assert "No session" in cli("log", "unused", code=2).stderr


def test_without_a_terminal_a_prompt_is_one_task(cli):
    assert cli(plan("Just this.")).stdout == "Just this.\n"
    assert "mean 'ls'" in cli("lss", code=2).stderr


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (["atach", "daily"], "mean 'attach'"),
        (["status"], "no command 'status'"),
        (["LS"], "mean 'ls'"),
        (["fix", "the", "bug"], "quote all its words"),
        (["--json", "ls"], "corral ls --json"),
        (["-m", "local", "rewnd"], "mean 'rewind'"),
    ],
)
def test_a_mistyped_command_is_no_prompt(line, advice):
    with pytest.raises(Usage, match=advice):
        bare.with_command(line, COMMANDS)


@pytest.mark.parametrize("line", [["log the errors"], ["-c", "yes"], ["-r", "log", "go on"], ["修复测试"]])
def test_a_prompt_is_no_mistyped_command(line):
    assert bare.with_command(line, COMMANDS)[1:] == line


def test_help_before_a_command_is_that_commands_help():
    assert bare.with_command(["help", "keys", "ls"], COMMANDS) == ["keys", "ls", "--help"]


def test_a_call_that_only_a_client_can_run_is_named(cli, replies, with_client):
    replies["Look."] = [Call("lookup")]
    with cli.on_terminal("chat", *with_client, "Look.") as tty:
        tty.wait_for("an API client to run lookup")


BLOCKS = ["# Head", "Some\nwords", "- a\n\n- b", "1. one\n2. two", "```\nx\n\ny\n```", "> q", "a|b\n-|-\n1|2", "T\n==="]


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=5), st.integers(1, 20))
def test_a_streamed_reply_has_the_lines_of_the_whole(blocks, size):
    console, text = Console(file=io.StringIO(), width=60), "\n\n".join(blocks)
    at = {"processed_at": "2030-01-01T00:00:00Z"}
    events = [
        {"type": "event_delta", "delta": {"content": {"text": text[n : n + size]}}} for n in range(0, len(text), size)
    ]
    events += [
        {"type": "agent.message", "id": "1", "content": [{"type": "text", "text": text}], **at},
        {"type": "span.model_request_end", "id": "2", **at},
    ]
    scene = Scene(console)
    streamed = [line.plain for event in events for line in scene.hear(event) if line]
    assert streamed == [line.plain for line in markdown.lines(console, text) if line]
