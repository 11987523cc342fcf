import asyncio
import sys
from typing import Annotated

import typer

from corral.cli import launch
from corral.cli.failure import Usage


def chat(
    words: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]", help="The first message.")] = None,
    model: launch.Model = None,
    agent: launch.Agent = None,
    latest: launch.Latest = False,
    resume: launch.Resume = None,
    name: launch.Name = None,
    directory: launch.Directory = None,
    files: launch.Files = None,
    allow: launch.Allow = None,
    secrets: launch.Secrets = None,
    memory: launch.Memory = None,
    budget: launch.Budget = None,
) -> None:
    """The word `chat` can be left out. /help lists what you can type in it."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Usage("A conversation needs a terminal. In a script or a pipe, use `corral run`.")
    flags = launch.Launch(
        model=model,
        agent=agent,
        latest=latest,
        resume=resume,
        name=name,
        directory=directory,
        files=files,
        allow=allow,
        secrets=secrets,
        memory=memory,
        budget=budget,
    )
    prompt = " ".join(words or ()).strip()
    session = flags.session(prompt)
    from corral.cli.conversation.app import Conversation  # Slow to import, which neither help nor an error waits for.

    raise typer.Exit(asyncio.run(Conversation(flags, session).run(prompt)))
