import asyncio
import gc
import os
import signal
from dataclasses import replace

import pytest

from corral.domain.errors import NotFound
from corral.sandbox.backend import Process
from corral.sandbox.births import is_alive
from corral.store import placements, sessions
from tests.support.sandboxes import Sleeper, eventually


async def process(rig):
    (placement,) = await rig.placements()
    return Process(placement.pid, placement.started)


async def test_calls_that_arrive_together_share_one_sandbox_even_if_one_gives_up(rig):
    first, *others = (asyncio.create_task(rig.bind()) for _ in range(5))
    await eventually(rig.folder.exists)
    first.cancel()
    bindings = {call.binding for call in await asyncio.gather(*others)}
    assert bindings == {placement.incarnation for placement in await rig.placements()} and len(bindings) == 1


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
async def test_a_placement_is_claimed_once_and_released_only_by_its_own_incarnation(rig):
    await rig.bind()
    (row,) = await rig.placements()
    assert not await rig.store.write(row.workspace_id, lambda tx: placements.claim(tx, replace(row, incarnation="x")))
    await rig.store.write(row.workspace_id, lambda tx: placements.release(tx, row.session_id, row.hand, "x"))
    await rig.store.write("another", lambda tx: placements.release(tx, row.session_id, row.hand, row.incarnation))
    assert await rig.placements() == [row]


async def test_an_idle_sandbox_is_stopped_and_every_rounds_files_survive(rig):
    rig.serve(limits={"idle_seconds": 1})  # Well over the gap between binding a call and running it.
    await rig.sh("mkdir build; cd build")
    for round_ in range(2):
        await rig.unplaced()
        text = await rig.sh(f"echo {round_} | tee -a n /tmp/n ~/n /mnt/session/outputs/n")
        assert text.startswith("[This is a new shell in /workspace/build.")
    assert (await rig.sh("cat n /tmp/n ~/n /mnt/session/outputs/n")).endswith("0\n1\n" * 4)


async def test_a_running_call_is_never_idle_even_with_nobody_listening(rig):
    rig.serve(limits={"idle_seconds": 0.1})
    sleeper = Sleeper()
    call = await rig.abandon(f"sleep 0.3; {sleeper.command}; echo real", sleeper)
    await asyncio.sleep(0.3)
    os.kill(sleeper.pid(), signal.SIGTERM)
    await rig.unplaced()
    assert (await rig.run(call)).content[0].text.endswith("real\n")


async def test_a_clean_shutdown_stops_an_idle_sandbox_and_its_jobs(rig):
    job = Sleeper()
    await rig.sh(f"{job.command} &")
    sandbox = await process(rig)
    await rig.hands.close()
    assert not is_alive(sandbox) and not job.pid() and not await rig.placements()


async def test_a_new_server_takes_over_a_live_sandbox(rig):
    await rig.sh("true")
    sandbox = await process(rig)
    await rig.crash()
    await rig.hands.start()
    await rig.hands.close()
    assert not is_alive(sandbox) and not await rig.placements()
    assert [folder.name for folder in (rig.data / "sandboxes").iterdir()] == [rig.scope.workspace_id]


@pytest.mark.parametrize("crashed", [False, True])
async def test_the_row_of_a_dead_sandbox_is_cleared(rig, crashed):
    await rig.sh("true")
    if crashed:
        await rig.crash()
    os.killpg((await process(rig)).pid, signal.SIGKILL)
    if crashed:
        await rig.hands.start()
    await rig.unplaced()
    assert await rig.sh("echo again") != "again\n", "the model must hear that its shell is new"


async def test_stop_ends_a_running_call_and_keeps_the_files(rig):
    sleeper = Sleeper()
    running = asyncio.create_task(rig.do("bash", command=f"touch kept; {sleeper.command}"))
    await sleeper.started()
    await rig.hands.stop(*rig.ids)
    assert "sandbox was stopped" in (await running).content[0].text
    assert not sleeper.pid() and (rig.folder / "workspace/kept").exists()


async def test_a_deleted_session_loses_its_sandbox_and_files_for_good(rig):
    await rig.sh("touch f")
    sandbox = await process(rig)
    await rig.store.write(rig.scope.workspace_id, lambda tx: sessions.remove(tx, rig.scope.session_id))
    await rig.crash()
    for _ in range(2):
        await rig.hands.destroy(*rig.ids)
    with pytest.raises(NotFound):
        await rig.bind()
    assert not is_alive(sandbox) and not rig.folder.exists() and not await rig.placements()


async def test_a_stopped_sandbox_leaves_no_descriptor_or_hand_behind(rig):
    async def descriptors():
        await rig.sh("true")
        await rig.hands.stop(*rig.ids)
        await eventually(lambda: not rig.hands._node.watchers)
        return len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    counts = [await descriptors() for _ in range(4)]
    assert counts[-1] - counts[1] < 2
    await rig.store.write(rig.scope.workspace_id, lambda tx: None)  # The store holds on to its latest write.
    gc.collect()
    assert not rig.hands._hands
