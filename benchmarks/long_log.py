"""Whether a long log slows a session down, on a real server with a scripted model.

The logs are written straight to the store, with the masks and compactions that a brain would have logged.
"""

import asyncio
import random
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks._events import step, told
from benchmarks._process import serving
from corral.brain.pictures import EVENTS_BETWEEN_SNAPSHOTS, Pictures
from corral.context.policies import tiered
from corral.replay import Player
from corral.store import ANY_WORKSPACE, append, keys, open_store, sessions, threads
from corral.testing import Call, ScriptedProvider

SHORT, LONG, BUDGET = 1000, 100_000, 60_000
STEPS, ROUNDS, WAKES = 40, 5, 3
MOST_PER_STEP, MOST_TO_WAKE = 1.2, 0.2

_SPARE_EVENTS = 60
"""The wakes add events of their own, and must not reach the next snapshot."""


async def seed(data, session_id, count):
    """Adds about this many events to a session that has had a turn."""
    store = await open_store(data)
    try:
        workspace_id = await store.write(ANY_WORKSPACE, lambda tx: keys.workspace_named(tx, keys.DEFAULT_WORKSPACE))
        player, numbers = Player(tiered, find=lambda *_: (), summarise=lambda *_: "Steps were taken."), random.Random(0)
        player.transcript = (await Pictures(store).at(workspace_id, session_id)).transcript
        player.add(told("Go on."))
        while len(player.log) < count:
            player.request()
            output = "\n".join(map(str, numbers.sample(range(10**6), 100)))
            player.add(*step("Next.", "bash", {"command": f"./report {len(player.log)}"}, output))
        player.add(*step("Done."))

        def write(tx):
            thread = threads.get(tx, session_id, sessions.get(tx, session_id).primary_thread_id)
            with append.extending(tx, append.Hold(session_id, thread.id, thread.epoch, thread.last_seq)) as log:
                for event in player.log:
                    log.add(event)

        await store.write(workspace_id, write)
    finally:
        await store.close()


def turn(server, provider, session_id, steps=0):
    """When the message was sent, and then when each request reached the model."""
    times = []

    def script(request):
        times.append(time.perf_counter())
        return Call("bash", {"command": f"seq {len(times)} 400"}) if len(times) <= steps + 1 else "Done."

    provider.script, path = script, f"/v1/sessions/{session_id}/events"
    with server.http.stream("GET", path + "/stream") as stream:
        times.append(time.perf_counter())
        server.post(path, events=[{"type": "user.message", "content": [{"type": "text", "text": "Go."}]}])
        next(line for line in stream.iter_lines() if line == "event: session.status_idle")
    provider.requests.clear()
    assert len(times) == steps + 2, provider.faults
    return times


def settle(server):
    """A server goes on warming itself up after it is ready."""

    def ticks():
        return Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]

    before = None
    while before != (before := ticks()):
        time.sleep(0.3)


def wake_seconds(server, provider, session_id, other_id):
    """Another session goes first, so that what is cold is the session and not the server."""
    turn(server, provider, other_id)
    settle(server)
    sent, arrived = turn(server, provider, session_id)
    return arrived - sent


def step_seconds(server, provider, session_id):
    server.post(f"/v1/sessions/{session_id}/clear")  # From here, the views of both sessions are the same.
    return median(b - a for a, b in pairwise(turn(server, provider, session_id, STEPS)[2:]))


def main():
    with ScriptedProvider() as provider, tempfile.TemporaryDirectory() as home:
        config, data = provider.config(), Path(home, "data")
        with serving(config, home) as server:
            tools, context = [{"type": "agent_toolset_20260401"}], {"budget_tokens": BUDGET}
            agent = server.post("/v1/agents", name="a", model="scripted", tools=tools, context=context)
            setup = {"agent": agent["id"], "environment_id": server.post("/v1/environments", name="e")["id"]}
            long, other, *shorts = everyone = [server.post("/v1/sessions", **setup)["id"] for _ in range(ROUNDS + 2)]
            for session_id in everyone:
                turn(server, provider, session_id)
        for session_id, count in [(long, LONG), *((short, SHORT) for short in shorts)]:
            asyncio.run(seed(data, session_id, count))
        with serving(config, home) as server:
            print(f"wake with no snapshot, as after an upgrade: {wake_seconds(server, provider, long, other):.1f} s")
        asyncio.run(seed(data, long, EVENTS_BETWEEN_SNAPSHOTS - _SPARE_EVENTS))
        wakes = []
        for _ in range(WAKES):
            with serving(config, home) as server:
                wakes.append(wake_seconds(server, provider, long, other))
                if len(wakes) == WAKES:
                    rounds = [[step_seconds(server, provider, each) for each in (short, long)] for short in shorts]
    at_short, at_long = (median(column) * 1000 for column in zip(*rounds, strict=True))
    ratio, wake = median(ours / base for base, ours in rounds), median(wakes)
    print(f"step {at_short:.1f} ms at {SHORT:,} events, {at_long:.1f} ms at {LONG:,}")
    print(f"at {LONG:,} events, a step costs {ratio:.2f}x and a cold wake takes {wake * 1000:.0f} ms")
    return ratio > MOST_PER_STEP or wake >= MOST_TO_WAKE


if __name__ == "__main__":
    sys.exit(main())
