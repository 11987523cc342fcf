import asyncio

from tests.support.sandboxes import Sleeper


async def test_a_call_sent_twice_runs_once(box):
    results = await asyncio.gather(*(box.bash("echo ran >> n; wc -l < n", call="same") for _ in range(2)))
    results.append(await box.bash("echo ran >> n; wc -l < n", call="same"))
    assert [result.text for result in results] == ["1\n"] * 3


async def test_acknowledging_drops_results_but_never_ids(box):
    await box.bash("true", call="elsewhere", thread="other")
    await box.bash("echo ran >> n", call="first")
    await box.bash("true", call="second")
    await box.bash("true", call="third", acknowledge="second")
    assert (await box.guest.hello()).finished == ["elsewhere", "third"]
    assert "already run" in (await box.bash("echo ran >> n", call="first")).text
    assert await box.sh("cat n") == "ran"


async def test_collect_never_starts_a_call(box):
    assert await box.guest.collect("unseen") is None
    assert await box.sh("echo fresh", call="unseen") == "fresh"
    assert (await box.guest.collect("unseen")).text == "fresh\n"


async def test_cancelling_an_unseen_call_leaves_a_tombstone(box):
    await box.guest.cancel({"call": "late", "thread": "main", "epoch": 1})
    assert "before it started" in (await box.bash("touch made", call="late")).text
    assert not (box.workspace / "made").exists()


async def test_a_replaced_brain_can_neither_run_nor_cancel(box):
    sleeper = Sleeper()
    running = asyncio.create_task(box.bash(sleeper.command, call="long", epoch=2))
    await sleeper.started()
    assert "another brain" in (await box.call("write", {"file_path": "made", "content": ""}, epoch=1)).text
    assert "another brain" in (await box.guest.cancel({"call": "long", "thread": "main", "epoch": 1})).text
    assert sleeper.pid() and not (box.workspace / "made").exists()
    assert await box.sh("echo own epoch", thread="other", epoch=1) == "own epoch"
    running.cancel()
