import asyncio
import re

import pytest

from tests.support.sandboxes import Sleeper


async def test_success_is_the_bare_output_in_the_order_printed(box):
    result = await box.bash("echo one; echo two >&2; echo three > /dev/stdout")
    assert (result.text, result.is_error) == ("one\ntwo\nthree\n", False)
    assert (await box.bash("true")).text == "(no output)"


async def test_failure_gives_the_output_and_the_code(box):
    result = await box.bash("printf partial; (exit 4)")
    assert (result.text, result.is_error) == ("partial\n[Exit code 4]", True)
    assert "line 2: nonesuch: command not found" in (await box.bash("true\nnonesuch")).text


async def test_each_thread_keeps_its_own_shell(box):
    await box.sh("mkdir 'a b'; cd 'a b'; mood=calm; greet() { echo hi; }")
    assert await box.sh("echo $PWD $mood $(greet)") == "/workspace/a b calm hi"
    assert await box.sh("echo $PWD ${mood-unset}", thread="other") == "/workspace unset"


@pytest.mark.parametrize(
    ("command", "code"), [("set -euo pipefail; false; echo on", 1), ("exit 3", 3), ("kill $$", 143), ("exec false", 1)]
)
async def test_a_shell_that_exits_is_replaced_in_its_directory(box, command, code):
    await box.sh("mkdir build; cd build")
    result = await box.bash(command)
    assert result.is_error and result.text.startswith(f"[Exit code {code}. The shell exited.")
    assert await box.sh("pwd") == "/workspace/build"


async def test_a_move_just_before_an_exit_counts(box):
    await box.bash("mkdir build; cd build; exit 1")
    assert await box.sh("pwd") == "/workspace/build"


async def test_a_replacement_shell_never_runs_elsewhere(box):
    await box.bash("touch precious; mkdir build; cd build; rmdir ../build; exit")
    for _ in range(2):
        result = await box.bash("rm -rf *")
        assert result.is_error and "Not run" in result.text and "/workspace/build" in result.text
    assert "precious" in (await box.call("bash", {"restart": True, "command": "ls"})).text


@pytest.mark.parametrize(
    "command",
    [
        "echo 'unclosed",
        "if true; then",
        "cat <<EOF\nno end",
        "echo $((1/0))",
        "break",
        "continue",
        "return 2",
        "exec > log 2>&1",
        "exec <&-",
        "exec 3>x 4>y 9>z",
        "set -x -C",
        "set -u; unset PWD",
        "IFS=x; PATH=",
        "read() { :; }; printf() { :; }; eval() { :; }",
        "cat; read line",
        "--help",
        "umask 777",
        "trap 'echo debug' DEBUG",
        "rm -rf /tmp/* /run/corral/*",
        "echo é\\",
    ],
)
async def test_the_shell_survives_an_awkward_command(box, command):
    await box.sh("mood=calm")
    await box.bash(command, seconds=10)
    assert "calm" in (await box.bash('echo "$mood"', seconds=10)).text.splitlines()


async def test_a_long_script_arrives_whole(box):
    assert await box.sh(f"wc -c <<'EOF'\n{'$x' * 500_000}\nEOF") == "1000001"


async def test_a_noisy_background_job_lives_and_stays_out_of_later_results(box):
    assert "started" in await box.sh("(while echo noise; do echo >> beats; sleep 0.01; done) & echo started")
    assert await box.sh("rm -f beats; until [ -e beats ]; do sleep 0.01; done; sleep 0.05; echo clean") == "clean"
    assert "Running" in await box.sh("jobs")


async def test_programs_that_want_a_terminal_fail_at_once(box):
    assert (await box.bash("read -s password < /dev/tty")).is_error
    result = await box.bash("git init -q; git commit --allow-empty")
    assert result.is_error and "editor" in result.text
    assert "first" in await box.sh("git commit -q --allow-empty -m first; git log")


async def test_a_timeout_keeps_the_output_and_the_directory(box):
    result = await box.bash("cd /tmp; echo so far; while :; do :; done", seconds=0.5)
    assert result.is_error and result.text.startswith("so far\n[Timed out after 0.5 s")
    assert await box.sh("pwd") == "/tmp"


@pytest.mark.parametrize("backend", ["bubblewrap", "unsafe-host"])
async def test_an_interrupt_kills_all_that_the_command_started_and_nothing_older(start, backend):
    box = await start(backend=backend)
    older, *own = (Sleeper() for _ in range(4))
    await box.sh(f"{older.command} &")
    script = f"(setsid {own[0].command} &); trap '' TERM INT; {own[1].command} & {own[2].command}; touch after"
    running = asyncio.create_task(box.bash(script, call="long"))
    for sleeper in (older, *own):
        await sleeper.started()
    result = await box.guest.cancel({"call": "long", "thread": "main", "epoch": 1})
    assert result == await running and result.is_error and "Interrupted by the user" in result.text
    for sleeper in own:
        await sleeper.ended()
    assert older.pid() and not (box.workspace / "after").exists()
    await box.sandbox.stop()
    await older.ended()


async def test_restart_ends_the_jobs_and_forgets_the_variables(box):
    job = Sleeper()
    await box.sh(f"cd /tmp; mood=calm; {job.command} &")
    await job.started()
    assert (await box.call("bash", {"restart": True})).text.startswith("[The shell was restarted in /workspace.]")
    await job.ended()
    assert await box.sh("echo $PWD $mood") == "/workspace"


async def test_long_output_is_cut_and_saved_whole(box):
    text = await box.sh("seq 100000")
    assert text.startswith("1\n2\n") and text.endswith("\n100000") and len(text) < 31_000
    saved = re.search(r"The whole output is in (\S+)\]", text)[1]
    assert await box.sh(f"seq 100000 | cmp - {saved} && echo same") == "same"


async def test_a_flood_takes_bounded_space(start):
    box = await start(limits={"output_mb": 1})
    text = await box.sh("head -c 50000000 /dev/zero | tr '\\0' x; echo end")
    assert "of 50,000,004 bytes" in text and "The first 1,048,576 are in" in text and text.endswith("xend")
    assert await box.sh("cat /tmp/corral-output/* | wc -c") == "1048576"


async def test_output_is_cut_between_characters(box):
    assert "\ufffd" not in await box.sh("""python3 -c "print('x' + '€' * 20000)" """)


async def test_bytes_that_are_not_text_are_replaced(box):
    assert await box.sh(r"printf 'a\0b\xffc'") == "a\0b\ufffdc"


async def test_a_command_of_the_servers_that_cannot_start_leaves_the_guest_alive(box):
    await box.sh("chmod 500 /run/corral")
    ended = await box.guest.execute("true", 60)
    assert ended.code is None and "could not be started" in ended.output
    assert (await box.guest.hello()).incarnation == box.sandbox.incarnation
