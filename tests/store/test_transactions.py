import asyncio
import time
from contextlib import suppress
from functools import partial

import asyncpg
import pytest
from sqlalchemy import text

from corral.domain.errors import Invalid, Unavailable, Unconfirmed
from corral.store import ANY_WORKSPACE, connections, jobs, log, open_store, references
from corral.store.hub import Missed

W = "wrkspc_one"
CUT_EACH_COMMIT = """
CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON blob_references INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cut();
"""


def remember(name):
    return lambda tx: references.add(tx, "owner", [name])


async def test_a_failing_transaction_undoes_only_itself(store):
    def fail(tx):
        remember("undone")(tx)
        raise Invalid("no")

    writes = [store.write(W, fn) for fn in (remember("a"), fail, remember("b"), fail, remember("c"))]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [isinstance(outcome, Invalid) for outcome in outcomes] == [False, True, False, True, False]
    assert await store.read(W, references.in_use) == {"a", "b", "c"}


async def test_signals_follow_only_a_commit(store):
    def signal(message, fails):
        def fn(tx):
            tx.signal("topic", message)
            if fails:
                raise Invalid("no")

        return store.write(W, fn)

    heard = []
    with store.hub.listen("topic", heard.append):
        await asyncio.gather(signal("lost", True), signal("kept", False), return_exceptions=True)
    assert heard == ["kept"]


async def test_a_write_survives_its_callers_cancellation(store):
    def slow(tx):
        time.sleep(0.05)
        remember("kept")(tx)
        tx.signal("topic")

    committed = asyncio.Event()
    with store.hub.listen("topic", lambda _: committed.set()):
        writing = asyncio.create_task(store.write(W, slow))
        await asyncio.sleep(0)
        writing.cancel()
        await committed.wait()
    assert await store.read(W, references.in_use) == {"kept"}


async def test_workspaces_do_not_see_each_other(store):
    await store.write(W, remember("mine"))
    assert await store.read("wrkspc_two", references.in_use) == set()
    assert not await store.write("wrkspc_two", lambda tx: references.drop(tx, "owner"))
    assert await store.read(W, references.in_use) == {"mine"}


async def test_a_job_scheduled_again_outlives_the_earlier_run(store):
    await store.write(W, lambda tx: jobs.schedule(tx, "kind", "key", {"n": 1}))
    (first,), _ = await store.read(ANY_WORKSPACE, jobs.survey)
    await store.write(W, lambda tx: jobs.schedule(tx, "kind", "key", {"n": 2}))
    await store.write(W, lambda tx: jobs.finish(tx, first))
    (second,), _ = await store.read(ANY_WORKSPACE, jobs.survey)
    assert second.payload == {"n": 2}
    await store.write(W, lambda tx: jobs.finish(tx, second))
    assert await store.read(ANY_WORKSPACE, jobs.survey) == ([], None)


async def test_sqlite_syncs_every_commit(tmp_path):
    store = await open_store(tmp_path)
    modes = await store.write(
        W, lambda tx: [tx.run(text(f"PRAGMA {p}")).scalar() for p in ("journal_mode", "synchronous")]
    )
    await store.close()
    assert modes == ["wal", 2]


async def test_postgres_going_away_is_an_outage_that_ends(postgres, tmp_path):
    store = await open_store(tmp_path, postgres.new_database())
    await store.write(W, remember("before"))
    postgres.stop()
    try:
        for _ in range(2):
            with pytest.raises(Unavailable):
                await store.write(W, remember("during"))
    finally:
        postgres.start()
    await store.write(W, remember("after"))
    for unnoticed in (partial(store.read, W, references.in_use), partial(store.write, W, remember("later"))):
        postgres.stop()
        postgres.start()
        await unnoticed()
    assert await store.read(W, references.in_use) == {"before", "after", "later"}
    await store.close()


async def test_a_frozen_postgres_is_an_outage_and_a_slow_statement_is_not(postgres, tmp_path, monkeypatch):
    async def is_back():
        with suppress(Unavailable):
            return await store.read(W, references.in_use) == {"before"}

    monkeypatch.setattr(connections, "PULSE_SECONDS", 0.05)
    store = await open_store(tmp_path, await asyncio.to_thread(postgres.new_database_with_tables))
    await store.write(W, remember("before"))
    monkeypatch.setattr(connections, "LONGEST_SILENCE", 1.5)
    await store.read(W, lambda tx: tx.run(text("SELECT pg_sleep(1.7)")))
    with postgres.frozen():
        requests = [store.write(W, remember("during")), *(store.read(W, references.in_use) for _ in range(40))]
        outcomes = await asyncio.gather(*requests, return_exceptions=True)
    assert all(isinstance(outcome, Unavailable) and "has not answered" in outcome.message for outcome in outcomes)
    while not await is_back():
        await asyncio.sleep(0.05)
    await store.close()


async def test_a_cut_commit_is_unconfirmed_and_sends_streams_to_the_tables(postgres, tmp_path):
    def append(tx):
        remember("in doubt")(tx)
        tx.signal(log.topic("session"), ["entry"])
        tx.signal("topic")

    store, heard = await open_store(tmp_path, url := postgres.new_database()), []
    await asyncio.to_thread(postgres.run, "psql", url, "-c", CUT_EACH_COMMIT)
    with (
        store.hub.listen(log.topic("session"), heard.append),
        store.hub.listen("topic", heard.append),
        pytest.raises(Unconfirmed, match="may have been saved"),
    ):
        await store.write(W, append)
    assert [type(each) for each in heard] == [Missed]
    await store.close()


async def test_the_pulse_is_taken_again_after_any_error(monkeypatch):
    failures, asked_again = [asyncpg.InternalClientError("confused"), TimeoutError()], asyncio.Event()

    async def connect(*_, **__):
        if failures:
            raise failures.pop()
        asked_again.set()
        raise ConnectionRefusedError

    monkeypatch.setattr(connections, "PULSE_SECONDS", 0)
    monkeypatch.setattr(asyncpg, "connect", connect)
    watched = connections.Connections("unused")
    await asyncio.wait_for(asked_again.wait(), 30)
    with pytest.raises(ConnectionRefusedError):
        await watched.open()
    await watched.close()
