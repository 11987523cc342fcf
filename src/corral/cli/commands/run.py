import os
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import files, launch, output, sessions
from corral.cli.failure import Usage
from corral.cli.options import Detach, Json
from corral.cli.outcome import leave_running
from corral.cli.watch import Watch

_MAX_STDIN_BYTES = 4 * 2**20  # About a million tokens.


def run(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="PROMPT", help="The task. With `-`, or with none, stdin is read.")
    ] = None,
    model: launch.Model = None,
    agent: launch.Agent = None,
    latest: launch.Latest = False,
    resume: launch.Resume = None,
    name: launch.Name = None,
    inputs: launch.Files = None,
    out: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Where to save the agent's outputs.")] = None,
    allow: launch.Allow = None,
    secrets: launch.Secrets = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Progress goes to stderr and the answer to stdout. Ctrl-C interrupts the agent, and a second one detaches."""
    flags = launch.Launch(
        model=model, agent=agent, latest=latest, resume=resume, name=name, files=inputs, allow=allow, secrets=secrets
    )
    flags.check()
    files.check((), out, detach=detach)
    task = _task(words or ["-"])
    session = flags.session(task)
    if session.status == "needs_input":
        handle = session.handle
        raise Usage(f"Session {handle} waits for an answer. See `corral attach {handle}`, or `corral stop {handle}`.")
    message = sessions.message(task)
    if detach:
        leave_running(session, message, as_json=as_json)
    watch = Watch(session)
    if session.is_running:
        watch.catch_up(show=False)
    files.with_outputs(watch.follow(message), out).exit(as_json=as_json)


def _task(words: list[str]) -> str:
    parts = [" ".join(word for word in words if word != "-")]
    if "-" in words:
        if sys.stdin.isatty() and words == ["-"]:
            raise Usage('Give a prompt, as in `corral run "Count the primes below 1000"`.')
        piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
        if len(piped) > _MAX_STDIN_BYTES:
            raise Usage("A prompt from stdin may have at most 4 MiB.")
        parts.insert(0 if words[0] == "-" else 1, piped.decode("utf-8-sig", "replace").rstrip())
    elif stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG):
        # Reading it unasked would hang under a parent that keeps it open, and drain a `while read` loop.
        output.note("stdin is not read. To add it to the prompt, put `-` after the prompt.")
    if not (task := "\n\n".join(part for part in parts if part.strip())):
        raise Usage("The prompt is empty.")
    return task
