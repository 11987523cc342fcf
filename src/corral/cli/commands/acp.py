import asyncio
import sys
from typing import Annotated, cast

from corral.cli import output
from corral.cli.launch import Launch
from corral.cli.option_groups import Only, grouped
from corral.cli.options import Json


@grouped
def acp(
    flags: Annotated[Launch, Only("model", "agent", "allow", "secrets", "memory", "budget")],
    as_json: Json = False,
) -> None:
    """An editor starts it, and speaks JSON-RPC on its stdin and stdout. The options apply to each new session."""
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
