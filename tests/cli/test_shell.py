import pytest

from corral.testing import Call, plan


@pytest.fixture(scope="module")
def worked(shared_shell, tmp_path_factory):
    """Step 1 is the task, steps 2 and 3 write, and step 4 is the answer."""
    cli = shared_shell.within(tmp_path_factory.mktemp("worked"))
    cli("run", plan(*(Call("bash", {"command": f"echo {word} > a"}) for word in ("first", "second")), "Done."))
    return cli


def test_piped_commands_run_on_a_copy_of_any_step(worked):
    assert worked("shell", "--at", "2", stdin="cat a; echo mine > a; exit 7", code=7).stdout == "first\n"
    remote = worked.setting(CORRAL_URL=worked.server()["url"], CORRAL_API_KEY=worked.key())
    assert remote.json("shell", stdin="pwd; cat a") == {"exit_code": 0, "output": "/workspace\nsecond\n"}
    assert worked("shell", "--at", "1", stdin="ls").stdout == ""


def test_a_step_that_does_not_exist_is_refused(worked):
    assert "has no step 9" in worked("shell", "--at", "9", code=2).stderr
    assert "has no event 'sevt_1'" in worked("shell", "--at", "sevt_1", code=1).stderr


def test_on_a_terminal_it_is_a_whole_shell(worked):
    with worked.on_terminal("shell") as terminal:
        terminal.wait_for("(throwaway) /workspace $")
        terminal.type("cat a; stty size; sh -c 'echo sleep$0; exec sleep 100' ing\r")
        terminal.wait_for("second\n60 100\nsleeping")
        terminal.resize(50, 90)
        terminal.type("\x03")
        terminal.wait_for("(throwaway)", times=2)
        terminal.type("until [ \"$(stty size)\" = '50 90' ]; do sleep 0.1; done; exit 3\r")
        assert terminal.exit_code() == 3
