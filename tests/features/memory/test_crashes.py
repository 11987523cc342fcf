import itertools
import os
import shutil
from contextlib import suppress

import pytest

from corral.domain.errors import Invalid
from corral.domain.resources.memories import MemoryStoreCreate
from corral.domain.resources.session_resources import MemoryStoreParams
from corral.features.memory.working_copy import WorkingCopy
from corral.operations import memories, resources
from corral.store import open_store
from corral.testing import plan
from tests.features.memory.support import Notes
from tests.support.server import bash, only, wait_for

WORKSPACE = "wrkspc_1"


def test_five_sessions_add_to_one_file_while_the_server_is_killed_twice(corral_on_each_database):
    corral = corral_on_each_database
    notes, agent = Notes(corral), corral.agent()
    sessions = [notes.session(agent) for _ in range(5)]
    lessons = [[f"Lesson {number} of session {index}" for number in range(8)] for index in range(5)]
    for session, own in zip(sessions, lessons, strict=True):
        session.send(plan(*(bash(f"echo {lesson} >> {notes.folder}/lessons.md") for lesson in own)))

    def saved():
        return notes.files().get("/lessons.md", "").splitlines()

    for count in (8, 22):
        wait_for(lambda count=count: len(saved()) >= count, 90)
        corral.crash()
        corral.start()
    wait_for(lambda: all(session.get().status == "idle" for session in sessions), 90)
    lines = saved()
    assert len(lines) == 40
    for session, own in zip(sessions, lessons, strict=True):
        assert [line for line in lines if line in own] == own
        assert not any(result.is_error for result in only(session.history(), "agent.tool_result"))


class Killed(BaseException):
    pass


@pytest.fixture
async def database(tmp_path):
    opened = await open_store(tmp_path, None)
    yield opened
    await opened.close()


async def attach(database, folder):
    def create(tx):
        store_id = memories.create_store(tx, MemoryStoreCreate(name="Notes")).id
        resources.attach(tx, None, folder.name, [MemoryStoreParams(type="memory_store", memory_store_id=store_id)])
        memories.write(tx, store_id, "/log", "start\n", None)
        return resources.of(tx, folder.name)[0].id, store_id

    resource_id, store_id = await database.write(WORKSPACE, create)
    await (copy := WorkingCopy(database, WORKSPACE, resource_id, store_id, folder)).sync()
    return copy, store_id


async def test_a_sync_that_dies_at_any_point_doubles_nothing_though_both_sides_write_on(
    database, tmp_path, monkeypatch
):
    fuse = [-1]

    def reach():
        fuse[0] -= 1
        if fuse[0] == 0:
            raise Killed

    def rename(*args, original=os.rename, **more):
        reach()
        original(*args, **more)
        reach()

    async def both_add(copy, store_id, word):
        def add(tx):
            memories.write(tx, store_id, "/log", memories.contents(tx, store_id)["/log"] + f"their {word}\n", None)

        await database.write(WORKSPACE, add)
        with (copy.tree.root / "log").open("a") as file:
            file.write(f"our {word}\n")

    monkeypatch.setattr(os, "rename", rename)  # Every change to the disk is one, and every commit lies between two.
    for point in itertools.count(1):
        copy, store_id = await attach(database, tmp_path / f"sesn_{point}")
        await both_add(copy, store_id, "first")
        fuse[0] = point
        with suppress(Killed):
            await copy.sync()
        survived, fuse[0] = fuse[0] > 0, -1
        await both_add(copy, store_id, "second")
        await copy.sync()
        text = (await database.read(WORKSPACE, lambda tx, store_id=store_id: memories.contents(tx, store_id)))["/log"]
        assert sorted(text.splitlines()) == ["our first", "our second", "start", "their first", "their second"], point
        assert (copy.tree.root / "log").read_text() == text, point
        if survived:
            break
    assert point > 16


async def test_a_lost_folder_deletes_nothing_and_a_full_store_says_so(database, tmp_path, monkeypatch):
    copy, store_id = await attach(database, tmp_path / "sesn_1")
    shutil.rmtree(copy.tree.root)
    await copy.sync()
    assert (copy.tree.root / "log").read_text() == "start\n"

    monkeypatch.setattr("corral.domain.resources.memories.MOST_MEMORIES", 1)
    with pytest.raises(Invalid, match="full"):
        await database.write(WORKSPACE, lambda tx: memories.create(tx, store_id, "/more", "", None))
    (copy.tree.root / "more").write_text("more\n")
    assert "full" in (await copy.sync()).troubles["/more"]
    (copy.tree.root / "log").unlink()
    assert not (await copy.sync()).troubles
