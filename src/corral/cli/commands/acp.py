import asyncio
import sys
from typing import cast

from corral.cli import launch, output
from corral.cli.options import Json


def acp(
    model: launch.Model = None,
    agent: launch.Agent = None,
    allow: launch.Allow = None,
    secrets: launch.Secrets = None,
    memory: launch.Memory = None,
    budget: launch.Budget = None,
    as_json: Json = False,
) -> None:
    """An editor starts it, and speaks JSON-RPC on its stdin and stdout. The options apply to each new session."""
    flags = launch.Launch(model=model, agent=agent, allow=allow, secrets=secrets, memory=memory, budget=budget)
    flags.check()
    if sys.stdin.isatty():
        output.note("This command is for an editor to start. Ctrl-D ends it, and `corral` alone opens a conversation.")
    import acp as protocol  # Slow to import, which neither help nor an error waits for.

    from corral.cli.editors.agent import Agent

    served = Agent(flags)
    try:
        asyncio.run(protocol.run_agent(cast(protocol.Agent, served)))
    finally:
        served.close()
