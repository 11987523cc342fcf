import asyncio
from functools import partial

from corral.dispatch import Dispatcher
from corral.domain import clock
from corral.ports import Job
from corral.store import ANY_WORKSPACE, jobs

W = "wrkspc_one"


def schedule(store, kind="work", key="key", payload=None, **more):
    return store.write(W, partial(jobs.schedule, kind=kind, key=key, payload=payload, **more))


async def drained(store):
    while await store.read(ANY_WORKSPACE, jobs.survey) != ([], None):
        await asyncio.sleep(0.01)


async def test_a_job_cut_short_by_a_shutdown_runs_again_at_the_next_start(store):
    runs = asyncio.Queue()

    async def hang(job):
        await runs.put(job.payload)
        await asyncio.Future()

    await schedule(store, payload={"n": 1})
    async with Dispatcher(store, [Job("work", hang)]).running():
        await runs.get()
    async with Dispatcher(store, [Job("work", lambda job: runs.put(job.payload))]).running():
        assert await runs.get() == {"n": 1}
        await drained(store)


async def test_a_key_runs_one_at_a_time_and_again_for_a_newer_cause(store):
    started, release, order = asyncio.Event(), asyncio.Event(), []

    async def work(job):
        order.append(("start", job.payload["n"]))
        started.set()
        await release.wait()
        order.append(("end", job.payload["n"]))

    async with Dispatcher(store, [Job("work", work)]).running():
        await schedule(store, payload={"n": 1})
        await started.wait()
        await schedule(store, payload={"n": 2})
        await schedule(store, payload={"n": 3})
        release.set()
        await drained(store)
    assert order == [("start", 1), ("end", 1), ("start", 3), ("end", 3)]


async def test_a_job_waits_for_its_time_and_a_failed_one_is_tried_again(store):
    runs = []

    async def flaky(job):
        runs.append((clock.now(), job.failures))
        if len(runs) == 1:
            raise RuntimeError("once")

    due_at = clock.now() + clock.SECOND // 5
    async with Dispatcher(store, [Job("work", flaky)]).running():
        await schedule(store, due_at=due_at)
        await drained(store)
    assert runs[0][0] >= due_at and [failures for _, failures in runs] == [0, 1]


async def test_a_job_of_an_unknown_kind_is_kept(store):
    ran = asyncio.Queue()
    async with Dispatcher(store, [Job("work", ran.put)]).running():
        await schedule(store, "from a missing feature")
        await schedule(store)
        await ran.get()
    due, _ = await store.read(ANY_WORKSPACE, jobs.survey)
    assert "from a missing feature" in [job.kind for job in due]
