import asyncio

from corral.operations.mounts import mount


async def test_a_clone_whose_turn_does_not_come_goes_ahead_and_frees_no_other_turn(monkeypatch):
    monkeypatch.setattr(mount, "LONGEST_WAIT_SECONDS", 0.01)
    turns = asyncio.Semaphore(1)
    async with mount.in_turn(turns):
        async with asyncio.timeout(30), mount.in_turn(turns):
            pass
        assert turns.locked()
    assert not turns.locked()
