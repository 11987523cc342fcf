import asyncio
import sys
from typing import Annotated

import typer

from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.option_groups import grouped


@grouped
def chat(
    words: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="The first message.")] = None,
    *,
    flags: Launch,
) -> None:
    """The word `chat` can be left out. /help lists what you can type in it."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Usage("A conversation needs a terminal. In a script or a pipe, use `corral run`.")
    prompt = " ".join(words or ()).strip()
    session = flags.session(prompt)
    from corral.cli.conversation.app import Conversation  # Slow to import, which neither help nor an error waits for.

    raise typer.Exit(asyncio.run(Conversation(flags, session).run(prompt)))
