"""The cost of a tool step and of a first message, against a floor measured in the same run, on a scripted model.

The floor is the least that a durable agent can do in a step: one HTTP request, two synced commits and one bash.
"""

import json
import sqlite3
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

import httpx2

from benchmarks._process import serving
from corral.testing import Call, ScriptedProvider

STEPS, MEASURED, ROUNDS = 200, 40, 5
MOST_PER_STEP, MOST_TO_FIRST_MESSAGE = 2.0, 4.0


def step_seconds(provider, run):
    arrivals = []

    def script(request):
        arrivals.append(time.perf_counter())
        return Call("bash", {"command": f"/bin/true {len(arrivals)}"}) if len(arrivals) <= STEPS else "Done."

    provider.script = script
    run()
    provider.requests.clear()
    assert len(arrivals) == STEPS + 1, provider.faults
    return median(b - a for a, b in pairwise(arrivals[-MEASURED - 1 :]))


def floor(provider, database):
    log = sqlite3.connect(database, isolation_level=None)
    log.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS log (body)")
    messages = [{"role": "user", "content": "Go."}]
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    with httpx2.Client(base_url=provider.url, trust_env=False) as http:
        for step in range(STEPS + 1):
            body = {"model": "scripted", "max_tokens": 100, "stream": True, "tools": tools, "messages": messages}
            log.execute("INSERT INTO log VALUES (?)", [http.post("/v1/messages", json=body).text])
            subprocess.run(["bash", "-c", "/bin/true"], check=True)
            call = {"type": "tool_use", "id": f"call_{step}", "name": "bash", "input": {"command": "/bin/true"}}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": "(no output)"}
            log.execute("INSERT INTO log VALUES (?)", [json.dumps(result)])
            messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    log.close()


def main():
    with ScriptedProvider() as provider, serving(provider.config()) as server:
        agent = server.post("/v1/agents", name="a", model="scripted", tools=[{"type": "agent_toolset_20260401"}])
        ids = agent["id"], server.post("/v1/environments", name="e")["id"]
        first = median(server.turn(*ids) for _ in range(40))
        runs = (lambda: server.turn(*ids), lambda: floor(provider, server.home / "floor.db"))
        rounds = [[step_seconds(provider, run) for run in runs] for _ in range(ROUNDS)]
    step, base = (median(column) for column in zip(*rounds, strict=True))
    ratio = median(ours / theirs for ours, theirs in rounds)
    print(f"first message {first * 1000:.1f} ms = {first / base:.1f} floor steps")
    print(f"step {step * 1000:.1f} ms = {ratio:.2f}x the floor of {base * 1000:.1f} ms")
    return ratio > MOST_PER_STEP or first / base > MOST_TO_FIRST_MESSAGE


if __name__ == "__main__":
    sys.exit(main())
