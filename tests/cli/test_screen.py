"""What a person sees and types, on an emulated terminal."""

import os
import signal

from corral.testing import Call, Pause, plan
from tests.support.terminal import eventually

CTRL_C, CTRL_D = "\x03", "\x04"


def bash(command):
    return Call("bash", {"command": command})


def test_the_answer_is_shown_once(cli):
    with cli.on_terminal(
        "run", plan(["Looking.", Pause(0.2), bash("echo seen")], ["All ", Pause(0.3), "clear."])
    ) as tty:
        assert tty.exit_code() == 0
        assert [tty.text.count(text) for text in ("Looking.", "│ seen", "All clear.", "Ctrl-C")] == [1, 1, 1, 0]
        assert not tty.screen.cursor.hidden


def test_prose_breaks_between_words_only_on_a_terminal(cli):
    answer = " ".join(["seventeen-letters"] * 12)
    assert cli("run", plan(answer)).stdout == answer + "\n"
    with cli.on_terminal("attach") as tty:
        assert tty.exit_code() == 0 and f"\n{' '.join(['seventeen-letters'] * 5)}\n" in tty.text


def test_text_is_shown_as_it_arrives_and_ctrl_c_interrupts(cli):
    with cli.on_terminal("run", plan(["Once upon a", Pause()])) as tty:
        tty.wait_for("Once upon a")
        tty.type(CTRL_C)
        assert tty.exit_code() == 130 and "Stopped" in tty.text
    assert "Interrupted." in cli("log").stdout


def test_ctrl_c_also_stops_a_message_that_was_queued(cli):
    cli("run", "-d", plan(Pause()))
    with cli.on_terminal("run", "-c", plan(Pause())) as tty:
        events = f"/v1/sessions/{cli.json('ls')[0]['session_id']}/events?types[]=user.message"
        eventually(lambda: len(cli.api("GET", events)["data"]) == 2)
        tty.type(CTRL_C)
        assert tty.exit_code() == 130 and "Stopped" in tty.text


def test_a_second_ctrl_c_detaches(cli):
    with cli.on_terminal("run", plan(["Waiting", Pause()])) as tty:
        tty.wait_for("Writing")
        os.kill(cli.server()["pid"], signal.SIGSTOP)
        try:
            tty.type(CTRL_C)
            tty.wait_for("Ctrl-C again to detach")
            tty.type(CTRL_C)
            assert tty.exit_code() == 130 and "corral attach" in tty.text
        finally:
            os.kill(cli.server()["pid"], signal.SIGCONT)
    cli("stop")


def test_model_and_tool_text_cannot_drive_the_terminal(cli):
    hostile = "[bold red]kept[/] :smile: [/oops] \x1b]0;title\x07\x1b[2J\x9b2Jend"
    task = plan([hostile, Pause(0.2), bash(r"printf '\033]0;title\007\033[2Jprinted'")], hostile)
    for arguments in (("run", task), ("log", "--full"), ("ls",)):
        with cli.on_terminal(*arguments) as tty:
            assert tty.exit_code() == 0
            assert tty.screen.title == "" and b"\x1b[2J" not in tty.received and "\x9b".encode() not in tty.received
            assert "[bold red]kept" in tty.received.decode() or arguments == ("ls",)


def test_no_color_is_respected(cli):
    with cli.setting(NO_COLOR="1").on_terminal("run", plan(bash("false"))) as tty:
        assert tty.exit_code() == 0 and "✗ bash" in tty.text
        assert {cell.fg for row in tty.screen.buffer.values() for cell in row.values()} == {"default"}


def test_calls_are_approved_and_denied_in_place(cli, careful, model):
    with cli.on_terminal(
        *careful, plan([bash("echo yes-$((1+1))"), bash("rm x\u200b #\r\x1b[2Kls")], "Settled.")
    ) as tty:
        tty.wait_for("Allow?")
        tty.type("y\n")
        tty.wait_for("Allow?", times=2)
        assert r"rm x\u200b #\r\x1b[2Kls" in tty.text
        tty.type("Leave x alone\n")
        assert tty.exit_code() == 0 and "Settled." in tty.text
    allowed, denied = model.requests[-1].results
    assert "yes-2" in allowed and "Leave x alone" in denied


def test_a_question_can_be_left_for_later_or_interrupted(cli, careful):
    with cli.on_terminal(*careful, plan(bash("echo never"))) as tty:
        tty.type("y\n")  # Typed ahead of the question.
        tty.wait_for("Allow?")
        tty.type(CTRL_D)
        assert tty.exit_code() == 3
    with cli.on_terminal("attach") as tty:
        tty.wait_for("Allow?")
        tty.type(CTRL_C)
        assert tty.exit_code() == 130
    assert "│ never" not in cli("log").stdout
