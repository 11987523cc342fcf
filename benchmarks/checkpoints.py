"""What checkpoints cost in a real server, on a scripted model. The files are all different, and 2 KB each.

A checkpoint's time runs from the logging of a step's result to the logging of its `corral.checkpoint`.
"""

import sys
import time
from datetime import datetime
from statistics import median

from benchmarks._process import serving
from corral.testing import Call, ScriptedProvider, plan

MOST_SECONDS_FOR_AN_EDIT, MOST_BYTES_FOR_200_STEPS = 0.05, 2_000_000
EDITS = 20

PLANT = """python3 -c '
import os
for n in range({count}):
    os.makedirs(folder := f"src/{{n // 500}}/{{n // 20}}", exist_ok=True)
    open(f"{{folder}}/{{n}}.py", "w").write(os.urandom(1024).hex())
'"""


class Session:
    def __init__(self, server):
        agent = server.post("/v1/agents", name="a", model="scripted", tools=[{"type": "agent_toolset_20260401"}])
        ids = {"agent": agent["id"], "environment_id": server.post("/v1/environments", name="e")["id"]}
        self.server, self.path = server, "/v1/sessions/" + server.post("/v1/sessions", **ids)["id"]

    def do(self, *commands):
        text = plan(*(Call("bash", {"command": command}) for command in commands), "Done.")
        with self.server.http.stream("GET", self.path + "/events/stream") as stream:
            message = {"type": "user.message", "content": [{"type": "text", "text": text}]}
            self.server.post(self.path + "/events", events=[message])
            next(line for line in stream.iter_lines() if line == "event: session.status_idle")

    def checkpoint_seconds(self, command):
        self.do(command)
        query = {
            "include": "corral",
            "order": "desc",
            "limit": 2,
            "types[]": ["corral.checkpoint", "agent.tool_result"],
        }
        saved, result = self.server.http.get(self.path + "/events", params=query).json()["data"]
        assert saved.get("changes") and not result["is_error"], (saved, result)
        start, end = (datetime.fromisoformat(event["processed_at"]) for event in (result, saved))
        return (end - start).total_seconds()


def tree_figures(server, count):
    session = Session(server)
    first = session.checkpoint_seconds(PLANT.format(count=count))
    edits = [session.checkpoint_seconds(f"echo {n} >> src/0/0/0.py") for n in range(EDITS)]
    (server.home / "data" / "sandboxes").rename(server.home / f"lost-{count}")
    start = time.perf_counter()
    session.do("test -f src/0/0/0.py")
    print(
        f"{count:,} files: first checkpoint {first:.2f} s, first call after a loss {time.perf_counter() - start:.2f} s"
    )
    return median(edits)


def stored_bytes(server, steps):
    def size():
        return sum(path.stat().st_size for path in server.home.glob("data/blobs/*/*/*"))

    before = size()
    Session(server).do(*(f"echo {steps}-{n} > {n}.txt" for n in range(steps)))
    return size() - before


def main():
    with ScriptedProvider() as provider, serving(provider.config()) as server:
        half, whole = stored_bytes(server, 100), stored_bytes(server, 200)
        print(f"steps that each add a file: {half:,} bytes for 100, {whole:,} for 200")
        small, large = tree_figures(server, 5_000), tree_figures(server, 50_000)
    print(f"one edit in 50,000 files: {large * 1000:.0f} ms")
    print(f"one edit in 5,000 files: {small * 1000:.1f} ms")
    return small > MOST_SECONDS_FOR_AN_EDIT or whole > MOST_BYTES_FOR_200_STEPS


if __name__ == "__main__":
    sys.exit(main())
