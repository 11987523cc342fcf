import asyncio

import pytest

from corral.domain.binds import Bind
from corral.ports import Mounted
from corral.sandbox.errors import CannotStart


class Counter:
    def __init__(self, name, before=None, **environment):
        self.name, self.before, self.environment = name, before, environment

    async def prepare(self, scope, folder):
        if self.before:
            await self.before()
        with (folder / "starts").open("a") as starts:
            starts.write("+")
        return Mounted([Bind(folder, f"/mnt/{self.name}")], self.environment)


async def test_mounts_are_prepared_side_by_side_for_each_start(rig):
    both = asyncio.Barrier(2)
    rig.serve([Counter("a", both.wait), Counter("b", both.wait)])
    assert await rig.sh("cat /mnt/[ab]/starts") == "++"
    await rig.hands.stop(*rig.ids)
    assert (await rig.do("read", file_path="/mnt/a/starts")).content[0].text == "++"


async def test_several_mounts_extend_a_search_path(rig):
    rig.serve([Counter("a", PATH=("/a",), LIBS=("/a",), ONE="1"), Counter("b", PATH=("/b",), LIBS=("/b",))])
    assert (await rig.sh("echo $ONE $LIBS $PATH")).startswith("1 /b:/a /mnt/user/.local/bin:/b:/a:/usr/local/bin:")


async def test_a_mount_that_fails_is_told_once_and_the_sandbox_starts(rig):
    async def fail():
        raise OSError("hunter2")

    rig.serve([Counter("a", fail), Counter("b")])
    output, note = (await rig.do("bash", command="cat /mnt/b/starts")).content
    assert output.text == "+" and "a could not be prepared: OSError" in note.text and "hunter2" not in note.text
    assert len((await rig.do("bash", command="true")).content) == 1


async def test_a_slow_mount_outlasts_its_caller_but_not_a_stop(rig):
    entered, release = asyncio.Queue(), asyncio.Event()

    async def slow():
        entered.put_nowait(None)
        await release.wait()

    rig.serve([Counter("a", slow)])
    stopped = asyncio.create_task(rig.bind())
    await entered.get()
    await rig.hands.stop(*rig.ids)
    with pytest.raises(CannotStart, match="stopped while"):
        await stopped

    interrupted = asyncio.create_task(rig.bind())
    await entered.get()
    interrupted.cancel()
    await asyncio.wait([interrupted])
    release.set()
    assert await rig.sh("cat /mnt/a/starts") == "+" and entered.empty()
