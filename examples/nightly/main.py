"""A scheduled agent that keeps lessons in a shared store, and a dream that tidies them, through the official SDK.

bin/corral serve                         # shows an API key on its first start
CORRAL_API_KEY=... .venv/bin/python examples/nightly/main.py [--keep] [MODEL]

It plays two nights and a dream at once, and prints the dream's diff. With --keep, both then go on every night.
"""

import argparse
import os
import sys
import time
from typing import Any

import anthropic

SYSTEM = (
    "You check a machine every night. Read lessons.md in your memory first. When you are done, append to it "
    "whatever would have saved you time, one line for each lesson."
)
TASK = "Report the free disk space, the version of Python, and which of git, gcc and node are installed."

parser = argparse.ArgumentParser()
parser.add_argument("model", nargs="?")
parser.add_argument("--keep", action="store_true", help="leave the two schedules in place")
options = parser.parse_args()

client = anthropic.Anthropic(
    base_url=os.environ.get("CORRAL_URL", "http://127.0.0.1:8420"), api_key=os.environ["CORRAL_API_KEY"]
)
Json = dict[str, Any]
model = options.model or client.get("/v1/server", cast_to=Json)["default_model"] or "local"

lessons = client.beta.memory_stores.create(name="nightly-lessons", description="What the nightly check has learned.")
client.beta.memory_stores.memories.create(lessons.id, path="/lessons.md", content="- Python is `python2` here.\n")
agent = client.beta.agents.create(
    name="nightly check", model=model, system=SYSTEM, tools=[{"type": "agent_toolset_20260401"}]
)
deployment = client.beta.deployments.create(
    name="nightly check",
    agent=agent.id,
    environment_id=client.beta.environments.create(name="nightly").id,
    resources=[{"type": "memory_store", "memory_store_id": lessons.id}],
    initial_events=[{"type": "user.message", "content": [{"type": "text", "text": TASK}]}],
    schedule={"type": "cron", "expression": "0 2 * * *", "timezone": "UTC"},
)

try:
    for night in (1, 2):
        run = client.beta.deployments.run(deployment.id)
        if not run.session_id:
            sys.exit(f"The run failed: {run.error}")
        while client.beta.sessions.retrieve(run.session_id).status in ("running", "rescheduling"):
            time.sleep(0.2)
        print(f"Night {night}: {run.session_id}", file=sys.stderr)

    # The input `new_sessions`, the diff and the dream's schedule are Corral's own, so they go by their paths.
    in_place = {"model": model, "output_behavior": {"type": "update_existing", "memory_store_id": lessons.id}}
    inputs = [{"type": "memory_store", "memory_store_id": lessons.id}, {"type": "new_sessions"}]
    dream_id = client.post("/v1/dreams", body={"inputs": inputs, **in_place}, cast_to=Json)["id"]
    while (dream := client.beta.dreams.retrieve(dream_id)).status in ("pending", "running"):
        time.sleep(0.2)
    if dream.error:
        sys.exit(f"The dream failed: {dream.error.message}")
    for change in client.get(f"/v1/dreams/{dream_id}/diff", cast_to=Json)["data"]:
        print(change["patch"], end="")
finally:
    if not options.keep:
        client.beta.deployments.archive(deployment.id)

if options.keep:
    nightly = {"memory_store_id": lessons.id, "schedule": {"expression": "0 4 * * *"}, **in_place}
    client.post("/v1/dream_schedules", body=nightly, cast_to=Json)
    print(f"Kept {deployment.id}. `corral dream schedule {lessons.id} --off` ends the dreams.", file=sys.stderr)
