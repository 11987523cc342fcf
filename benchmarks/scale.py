"""One server with 100,000 stored sessions, 5,000 open streams and 500 sessions at work, on a scripted model.

A step's overhead runs from the model's last byte to its next request, so it includes the tool and any sandbox's start.
"""

import argparse
import asyncio
import gc
import json
import re
import resource
import socket
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import uvloop

from benchmarks._process import serving
from benchmarks._scale.client import Client
from benchmarks._scale.gauges import Gauges
from benchmarks._scale.model import Model, Task
from benchmarks._scale.report import report
from benchmarks._scale.seed import multiply
from benchmarks._scale.users import Users

STORED, STREAMS, AT_WORK, SANDBOXES = 100_000, 5000, 500, 200
MODEL_SECONDS, SAMPLE_SECONDS = 10, 5
SECONDS_TO_OPEN, SECONDS_TO_START = 15, 30
USUAL_OPEN_FILES = 1024


def set_up(server):
    """A stored key, and what sessions are made of."""
    agent = server.post("/v1/agents", name="a", model="scripted", tools=[{"type": "agent_toolset_20260401"}])
    setup = {"agent": agent["id"], "environment_id": server.post("/v1/environments", name="e")["id"]}
    return server.post("/v1/keys", name="load", role="admin")["key"], setup


async def write_originals(users):
    async with await users.model.serve():
        for task in (Task("plain", 0), Task("plain", 1), Task("sandbox", 1), Task("sandbox", 3)):
            await users.converse(await users.create(), task)


async def soak(users, gauges, resting, working, seconds, steps):
    """Opens the streams, starts the sessions, holds that, and lets them end. Times count from the full load."""
    before, samples = gauges.read(), []

    async def sample():
        while True:
            held = await asyncio.to_thread(gauges.read)
            load = {"streams": users.streams, "at_work": users.at_work, "finished": users.finished}
            samples.append((time.monotonic(), load | held))
            await asyncio.sleep(SAMPLE_SECONDS)

    def spread(action, items, over):
        return [group.create_task(action(item, over * n / len(items))) for n, item in enumerate(items)]

    async with await users.model.serve(), asyncio.TaskGroup() as group:
        endless = [*spread(users.watch, resting, SECONDS_TO_OPEN), group.create_task(sample())]
        while users.streams < len(resting) and not users.errors:
            await asyncio.sleep(0.1)
        endless.append(group.create_task(users.browse()))
        workers = [*spread(partial(users.work, steps), working, SECONDS_TO_START), group.create_task(users.stall())]
        await asyncio.sleep(SECONDS_TO_START + MODEL_SECONDS)
        start = time.monotonic()
        await asyncio.sleep(seconds)
        users.model.winding_down = True
        await asyncio.wait(workers)
        for task in endless:
            task.cancel()
    await asyncio.sleep(SAMPLE_SECONDS)

    def timings(rows):
        return [(round(at - start, 2), name, round(took * 1000, 1)) for at, name, took in rows]

    return {
        "before": before,
        "after": gauges.read(),
        "samples": [{"at": round(at - start, 1)} | figures for at, figures in samples],
        "waits": timings(users.model.waits),
        "lists": timings(users.lists),
        "stalls": users.stalls,
        "finished": users.finished,
    }


def measure(home, listener, size, seconds, steps):
    stored, streams, at_work, sandboxes = (round(full * size) for full in (STORED, STREAMS, AT_WORK, SANDBOXES))
    hasty, model = Model(listener, seconds=0), Model(listener, MODEL_SECONDS)
    with serving(model.config(), home) as server:
        key, setup = set_up(server)
        uvloop.run(write_originals(Users(Client(server.http.base_url.port, key), hasty, setup)))
    resting = multiply(home / "data" / "corral.db", stored)[: streams - 2 * at_work]
    working = ["sandbox" if n * sandboxes % at_work < sandboxes else "plain" for n in range(at_work)]

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_OPEN_FILES, most_files))  # The server starts as from a shell.
    with serving(model.config(), home) as server:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        print(f"seeded; the server is process {server.pid}", file=sys.stderr)
        users = Users(Client(server.http.base_url.port, key), model, setup)
        gc.set_threshold(100_000)  # A pause here would count against the server.
        run = uvloop.run(soak(users, Gauges(server.pid), resting, working, seconds, steps))
    users.errors.update(complaints(home / "log"))
    return {"stored": stored, "sandboxes": sandboxes, "seconds": seconds, "errors": users.errors} | run


def complaints(log):
    """Its warnings and errors, without the fields that differ from one line to the next."""
    return [f"The server logged: {text}" for text in re.findall(r"\[(?:warning|error) *\] (.{,30})", log.read_text())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="how long the full load is held")
    parser.add_argument("--size", type=float, default=1, help="a factor for the numbers of sessions and streams")
    parser.add_argument("--steps", type=int, default=60, help="of an average session, which is then replaced")
    parser.add_argument("--json", type=Path, metavar="PATH", help="where to write the raw series")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as listener:
        run = measure(Path(home), listener, options.size, options.minutes * 60, options.steps)
    if options.json:
        options.json.write_text(json.dumps(run))
    return report(run)


if __name__ == "__main__":
    sys.exit(main())
