"""Transactions that SQLite runs on the event loop, among those that it runs on a thread."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from corral.domain.errors import Invalid
from corral.store import Quick, jobs, open_store, sqlite

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    yield (store := await open_store(tmp_path))
    await store.close()


def schedule(key, *, fails=False):
    def write(tx):
        jobs.schedule(tx, "kind", key)
        if fails:
            raise Invalid(key)
        return threading.current_thread() is threading.main_thread()

    return write


async def stored(store):
    return sorted(job.key for job in (await store.read("w", Quick(jobs.survey)))[0])


async def test_both_kinds_commit_in_their_order_and_a_failure_undoes_only_itself(store):
    heard = []
    writes = Quick(schedule("a")), Quick(schedule("b", fails=True)), schedule("c"), Quick(schedule("d"))
    with store.hub.listen(jobs.TOPIC, lambda job: heard.append(job.key)):
        a, b, c, d = await asyncio.gather(*(store.write("w", write) for write in writes), return_exceptions=True)
    assert (a, c, d) == (True, False, True) and isinstance(b, Invalid)
    assert heard == await stored(store) == ["a", "c", "d"]


async def test_the_loop_goes_on_while_a_quick_write_waits_for_another_process(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "corral.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        writing = asyncio.create_task(store.write("w", Quick(schedule("a"))))
        await asyncio.sleep(0.05)
        assert not writing.done() and await stored(store) == []
    assert await writing is False and await stored(store) == ["a"]


async def test_after_a_slow_sync_the_next_ones_leave_the_loop_alone(store, monkeypatch):
    on_the_loop = []

    def note(statement):
        if statement == "COMMIT":
            on_the_loop.append(threading.current_thread() is threading.main_thread())

    def watched(tx):
        tx.connection.connection.driver_connection.set_trace_callback(note)

    monkeypatch.setattr(sqlite, "SLOW_SYNC_SHARE", 1e-9)
    for slow_from in (60, 0, 0):
        monkeypatch.setattr(sqlite, "SLOW_SYNC_SECONDS", slow_from)
        await store.write("w", Quick(watched))
    assert on_the_loop == [True, True, False]
