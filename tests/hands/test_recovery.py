import asyncio
import os
import signal

import pytest

from corral.sandbox import bundle
from tests.support.sandboxes import Sleeper


def said(outcome):
    return outcome.content[0].text


async def kill_sandbox(rig):
    (placement,) = await rig.placements()
    os.killpg(placement.pid, signal.SIGKILL)


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
@pytest.mark.parametrize("shutdown", ["crash", "clean"])
@pytest.mark.parametrize("command_ends", ["while down", "after restart"])
async def test_the_next_server_collects_the_real_result(rig, shutdown, command_ends):
    sleeper = Sleeper()
    call = await rig.abandon(f"mood=calm; echo ran >> n; {sleeper.command}; echo real", sleeper)
    if shutdown == "clean":
        await rig.hands.close()
    await rig.crash()
    if command_ends == "while down":
        os.kill(sleeper.pid(), signal.SIGTERM)
        await sleeper.ended()
    collecting = asyncio.create_task(rig.run(call))
    if command_ends == "after restart":
        await rig.bind()
        os.kill(sleeper.pid(), signal.SIGTERM)
    assert said(await collecting).endswith("real\n")
    assert await rig.sh("echo $mood; cat n") == "calm\nran\n"


async def test_a_bound_call_that_was_never_sent_runs_after_a_crash(rig):
    call = await rig.bind(command="echo once")
    await rig.crash()
    assert said(await rig.run(call)) == "once\n"


async def test_a_dead_sandbox_is_an_unknown_outcome_and_the_files_remain(rig):
    sleeper = Sleeper()
    await rig.sh("mkdir build; cd build")
    running = asyncio.create_task(rig.do("bash", command=f"echo ran >> n; {sleeper.command}"))
    await sleeper.started()
    await kill_sandbox(rig)
    outcome = await running
    assert outcome.is_error and "sandbox died" in said(outcome) and "outcome is unknown" in said(outcome)
    assert await rig.sh("pwd; cat n") == "/workspace/build\nran\n"


async def test_a_bound_call_never_runs_in_another_incarnation(rig):
    call = await rig.bind(command="touch made")
    await rig.crash()
    await kill_sandbox(rig)
    assert (await rig.bind()).binding != call.binding
    assert "outcome is unknown" in said(await rig.run(call))
    assert "outcome is unknown" in said(await rig.stop(call))
    assert await rig.sh("ls") == "(no output)"


async def test_a_read_outlasts_the_loss_of_its_sandbox(rig):
    await rig.sh("echo kept > f")
    (placement,) = await rig.placements()
    os.killpg(placement.pid, signal.SIGSTOP)
    reading = asyncio.create_task(rig.do("read", file_path="f"))
    await kill_sandbox(rig)
    assert said(await reading) == "kept\n"


async def test_an_orderly_stop_keeps_unlogged_results_and_knows_what_never_ran(rig):
    finished, unsent = await rig.bind(command="echo real"), await rig.bind(command="touch made")
    await rig.run(finished)
    await rig.hands.close()
    await rig.crash()
    assert said(await rig.run(finished)) == "real\n"
    assert said(await rig.run(unsent)).startswith("Not run")
    assert not await rig.placements()


@pytest.mark.parametrize("crashed", [False, True])
async def test_an_interrupt_kills_the_command(rig, crashed):
    sleeper = Sleeper()
    call = await rig.abandon(f"echo so far; {sleeper.command}", sleeper)
    if crashed:
        await rig.crash()
    assert said(await rig.stop(call)).startswith("so far\n[Interrupted by the user")
    await sleeper.ended()
    assert await rig.sh("echo alive") == "alive\n"


async def test_an_interrupt_keeps_a_finished_result_and_forestalls_an_unsent_call(rig):
    finished, unsent = await rig.bind(command="echo real"), await rig.bind(command="touch made")
    outcome = await rig.run(finished)
    assert await rig.stop(finished) == outcome
    assert "before it started" in said(await rig.stop(unsent))
    await rig.run(unsent)
    assert await rig.sh("ls") == "(no output)"


async def test_the_journal_holds_only_the_latest_result(rig):
    for _ in range(3):
        await rig.sh("true")
    sandbox = (await rig.tool()).hand.current()
    assert (await sandbox.guest.hello()).finished == [rig.memo["collected"]]


async def test_an_older_guest_finishes_its_call_and_is_then_replaced(rig, monkeypatch):
    sleeper = Sleeper()
    call = await rig.abandon(f"cd /tmp; {sleeper.command}; echo real", sleeper)
    await rig.crash()
    monkeypatch.setattr(bundle, "VERSION", "newer")
    another_thread = asyncio.create_task(rig.bind())
    await asyncio.sleep(0.1)
    assert not another_thread.done()
    os.kill(sleeper.pid(), signal.SIGTERM)
    assert (await another_thread).binding != call.binding
    assert said(await rig.run(call)).endswith("real\n")
    assert (await rig.sh("pwd")).endswith("variables and processes were lost.]\n/tmp\n")


async def test_a_call_in_an_older_guest_can_be_interrupted(rig, monkeypatch):
    sleeper = Sleeper()
    call = await rig.abandon(sleeper.command, sleeper)
    await rig.crash()
    monkeypatch.setattr(bundle, "VERSION", "newer")
    assert "Interrupted by the user" in said(await rig.stop(call))
    await sleeper.ended()
