"""Pydantic AI's agent, with the step persistence of its harness in SQLite."""

import subprocess
import sys

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai_harness.step_persistence import SqliteStepStore, StepPersistence


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout or "(no output)"


async def discard(context, events):
    """With a handler for them, replies are streamed, as they are for the other contenders."""
    async for _ in events:
        pass


model_url, database = sys.argv[1:]
model = AnthropicModel("scripted", provider=AnthropicProvider(base_url=model_url, api_key="none"))
agent = Agent(model, tools=[bash], capabilities=[StepPersistence(store=SqliteStepStore(database=database))])
agent.run_sync("Go.", usage_limits=UsageLimits(request_limit=None), event_stream_handler=discard)
