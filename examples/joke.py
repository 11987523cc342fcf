"""The smallest program: an environment, an agent, a session and its stream, through the official SDK.

bin/corral serve                         # shows an API key on its first start
CORRAL_API_KEY=... .venv/bin/python examples/joke.py [MODEL]
"""

import os
import sys

import anthropic

client = anthropic.Anthropic(
    base_url=os.environ.get("CORRAL_URL", "http://127.0.0.1:8420"), api_key=os.environ["CORRAL_API_KEY"]
)
model = sys.argv[1] if sys.argv[1:] else client.get("/v1/server", cast_to=dict[str, object])["default_model"] or "local"

environment = client.beta.environments.create(name="stage")
agent = client.beta.agents.create(
    name="comedian", model=model, system="You tell short jokes.", tools=[{"type": "agent_toolset_20260401"}]
)
session = client.beta.sessions.create(agent=agent.id, environment_id=environment.id)

with client.beta.sessions.events.stream(session.id) as stream:
    task = "Write a joke about sandboxes to joke.txt, then tell it to me."
    client.beta.sessions.events.send(
        session.id, events=[{"type": "user.message", "content": [{"type": "text", "text": task}]}]
    )
    for event in stream:
        if event.type == "agent.message":
            print(*(block.text for block in event.content))
        elif event.type == "agent.tool_use":
            print(f"[{event.name}]", file=sys.stderr)
        elif event.type == "session.error":
            print(event.error.message, file=sys.stderr)
        elif event.type == "session.status_idle":
            sys.exit(event.stop_reason.type != "end_turn")
