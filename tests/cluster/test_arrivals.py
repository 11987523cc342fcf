import asyncio

from corral.cluster import arrivals


async def test_sessions_come_in_by_turns_and_a_slow_one_gives_up_its_place(monkeypatch):
    door, inside = arrivals.Arrivals(cores=1), asyncio.Queue()

    async def arrive(number):
        async with door.admitted():
            inside.put_nowait(number)
            await asyncio.Event().wait()

    monkeypatch.setattr(arrivals, "LONGEST_STAY_SECONDS", 60)
    sessions = [asyncio.create_task(arrive(number)) for number in range(4)]
    assert [await inside.get(), await inside.get()] == [0, 1] and inside.empty()

    monkeypatch.setattr(arrivals, "LONGEST_STAY_SECONDS", 0)
    sessions[0].cancel()
    assert [await inside.get(), await inside.get()] == [2, 3]
    for session in sessions:
        session.cancel()
