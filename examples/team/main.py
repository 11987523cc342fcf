"""A planner on one model hands work to parallel workers on another, and a grader checks the result.

bin/corral serve                         # shows an API key on its first start
CORRAL_API_KEY=... .venv/bin/python examples/team/main.py PLANNER_MODEL WORKER_MODEL

The grader runs on `grader` under [roles] in corral.toml, or else on the planner's model. The team may spend $2, so
each model needs a price, which may be zero. The report is saved as ./compression.md.
"""

import os
import sys

import anthropic

PLANNER = (
    "You lead a team. Split a task into parts that do not depend on each other, and start a worker on each, all in one "
    "reply. Tell each all that it needs, since it cannot see your conversation. Then put their reports together."
)
WORKER = "You do one part of a larger task. Measure rather than guess, and report the figures in a few lines."
TASK = (
    "Compare Python's zlib, bz2 and lzma modules on the output of `seq 1000000`, by compressed size and by time. "
    "Write /mnt/session/outputs/compression.md."
)
RUBRIC = """\
- compression.md has a table with a size and a time for each of zlib, bz2 and lzma.
- It ends with a recommendation that follows from the table.
"""
TOOLS = [{"type": "agent_toolset_20260401"}]

if len(sys.argv) != 3:
    sys.exit(__doc__)
planner_model, worker_model = sys.argv[1:]
client = anthropic.Anthropic(
    base_url=os.environ.get("CORRAL_URL", "http://127.0.0.1:8420"), api_key=os.environ["CORRAL_API_KEY"]
)

worker = client.beta.agents.create(name="worker", model=worker_model, system=WORKER, tools=TOOLS)
planner = client.beta.agents.create(
    name="planner",
    model=planner_model,
    system=PLANNER,
    tools=TOOLS,
    multiagent={"type": "coordinator", "agents": [worker.id]},
)
session = client.beta.sessions.create(
    agent=planner.id,
    environment_id=client.beta.environments.create(name="team").id,
    budget={"type": "limit", "max_list_cost": {"amount": "200", "currency": "USD"}},
)

# Only the workers' reports enter the planner's context. The grader starts fresh, and reads the files for itself.
with client.beta.sessions.events.stream(session.id) as stream:
    outcome = {"type": "user.define_outcome", "description": TASK, "rubric": {"type": "text", "content": RUBRIC}}
    client.beta.sessions.events.send(session.id, events=[outcome])
    for event in stream:
        if event.type == "session.thread_created":
            print(f"Started a {event.agent_name}")
        elif event.type == "agent.thread_message_received":
            print(f"{event.from_agent_name}:", *(block.text for block in event.content))
        elif event.type == "span.outcome_evaluation_end":
            print(f"grader: {event.result}. {event.explanation}")
        elif event.type == "session.error":
            print(event.error.message, file=sys.stderr)
        elif event.type == "session.status_idle":
            break

for file in client.beta.files.list(scope_id=session.id):
    if file.filename == "compression.md":
        client.beta.files.download(file.id).write_to_file(file.filename)
        print(f"Saved {file.filename}")
print(f"`corral log {session.id}` shows the threads, with the cost of each.")
if client.beta.sessions.retrieve(session.id).outcome_evaluations[-1].result != "satisfied":
    sys.exit(f"The grader was not satisfied when the session stopped ({event.stop_reason.type}).")
