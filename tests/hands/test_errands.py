import asyncio
import os
import subprocess
import sys

import pytest

from corral.domain.binds import Bind
from corral.egress.proxy import Gateway
from corral.hands import Errand
from corral.sandbox.errors import CannotStart
from tests.support.sandboxes import Sleeper, eventually


def leftovers(rig):
    return list((rig.data / "sandboxes" / "errands").iterdir())


async def run(rig, script, *arguments, seconds=30, **more):
    return await rig.hands.errands.run(Errand(["sh", "-c", script, "sh", *arguments], seconds, **more))


async def test_an_errand_gives_its_code_and_output_and_takes_arguments_as_data(rig):
    ended = await run(rig, 'echo "$1 $WORD"; echo bad >&2; exit 3', "$(id); 'x", environment={"WORD": "word"})
    assert (ended.code, ended.output) == (3, "$(id); 'x word\nbad\n")
    assert not leftovers(rig)


async def test_long_output_keeps_both_ends(rig):
    ended = await run(rig, "seq 1000000")
    assert ended.output.startswith("1\n2\n")
    assert ended.output.endswith("\n1000000\n")
    assert len(ended.output) < 31_000


async def test_what_it_writes_to_a_bind_is_kept(rig):
    (kept := rig.data / "kept").mkdir()
    for word in ("one", "two"):
        await run(rig, 'echo "$1" >> /out/file', word, binds=[Bind(kept, "/out", read_only=False)])
    assert (kept / "file").read_text() == "one\ntwo\n"


async def test_it_shares_a_sessions_files_with_that_sessions_sandbox(rig):
    await rig.sh("echo one > file")
    await run(rig, "echo two >> file", binds=[Bind(rig.folder / "workspace", "/workspace", read_only=False)])
    assert await rig.sh("echo three >> file; cat file") == "one\ntwo\nthree\n"


async def test_it_cannot_be_given_a_folder_of_the_hosts_to_write(rig, tmp_path_factory):
    with pytest.raises(ValueError, match="only in the data folder"):
        await run(rig, "true", binds=[Bind(tmp_path_factory.mktemp("other"), "/out", read_only=False)])


async def test_a_failed_start_leaves_nothing(rig):
    with pytest.raises(CannotStart, match="/gone are missing"):
        await run(rig, "true", binds=[Bind(rig.data / "gone", "/gone")])
    assert not leftovers(rig)


async def test_the_deadline_ends_it(rig):
    sleeper = Sleeper()
    ended = await run(rig, f"setsid {sleeper.command} & wait", seconds=0.3)
    assert (ended.code, ended.output) == (None, "[Timed out after 0.3 s.]")
    assert not sleeper.pid()


async def test_cancelling_ends_it(rig):
    sleeper = Sleeper()
    running = asyncio.create_task(run(rig, sleeper.command))
    await sleeper.started()
    running.cancel()
    await asyncio.wait([running])
    assert not sleeper.pid()
    assert not leftovers(rig)


async def test_cancelling_one_that_is_ending_leaves_nothing(rig, monkeypatch):
    close = Gateway.close

    async def cancel_and_close(gateway):
        running.cancel()
        await asyncio.sleep(0)
        await close(gateway)

    monkeypatch.setattr(Gateway, "close", cancel_and_close)
    await asyncio.wait([running := asyncio.create_task(run(rig, "true"))])
    assert running.cancelled()
    await eventually(lambda: not leftovers(rig))


SERVER = """
import asyncio, pathlib, sys, types
from corral.hands import Errand, Hands
from corral.sandbox.settings import SandboxSettings
from corral.store.hub import Hub
hands = Hands(types.SimpleNamespace(hub=Hub()), None, SandboxSettings(), pathlib.Path(sys.argv[1]), [])
asyncio.run(hands.errands.run(Errand(sys.argv[2:], 100)))
"""


async def test_it_dies_with_the_server_and_the_next_one_removes_its_folder(rig):
    sleeper = Sleeper()
    with subprocess.Popen([sys.executable, "-c", SERVER, os.fspath(rig.data), *sleeper.command.split()]) as server:
        try:
            await sleeper.started()
        finally:
            server.kill()
    await sleeper.ended()
    assert leftovers(rig)
    rig.serve()
    await rig.hands.start()
    await eventually(lambda: not leftovers(rig))
