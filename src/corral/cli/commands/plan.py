import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.failure import ExitCode, Usage
from corral.cli.launch import Launch
from corral.cli.options import Budget, Json, Latest, Name, Resume
from corral.cli.orders import Force, file, planner
from corral.cli.orders.file import OrderFile
from corral.cli.sessions import Session
from corral.cli.watching import approval
from corral.cli.watching.outcome import Outcome
from corral.cli.watching.watch import Watch
from corral.domain.errors import CorralError

_MOST_DRAFTS = 3


def plan(
    words: Annotated[list[str], typer.Argument(metavar="PROMPT", help="The task. With -c or -r, an answer or a wish.")],
    path: Annotated[Path, typer.Option("--output", "-o", metavar="ORDER", help="Where to write the order.")],
    directory: Annotated[
        Path | None, typer.Option("--directory", "-C", metavar="DIR", help="What to explore. Default: this directory.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Default: the planner role, or the default model."),
    ] = None,
    latest: Latest = False,
    resume: Resume = None,
    name: Name = None,
    budget: Budget = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """The planner can read a copy of the directory and ask you questions. It can run and change nothing."""
    if not (text := " ".join(words).strip()):
        raise Usage("The prompt is empty.")
    file.require_free(path, force=force)
    flags = Launch(model=model, latest=latest, resume=resume, name=name, directory=directory, budget=budget)
    session = _session(flags, text)
    order = _converse(session, text, path, as_json=as_json)
    file.save(order, path)
    output.answer(
        {"session_id": session.id, "path": str(path), "order": order.order.model_dump(mode="json")},
        order.text(),
        as_json=as_json,
    )
    unchecked = "" if order.order.verify else " It has no checks: add some under `verify`."
    hosts = f" It allows {', '.join(order.needs.network)}." if order.needs.network else ""
    run = shlex.join(["corral", "run", "-C", str(directory or "."), "-f", str(path)])
    output.note(f"Wrote {path}.{unchecked}{hosts} Read it, then start it with `{run}`.")


def _session(flags: Launch, task: str) -> Session:
    if flags.continues:
        flags.check()
        if (earlier := sessions.find(connect(), flags.resume)).record["agent"]["name"] != planner.NAME:
            raise Usage(f"Session {earlier.handle} is not a plan. Name one with -r.")
        return flags.session(may_wait=False)
    flags = replace(flags, directory=flags.directory or Path())
    flags.check()
    client = connect(starts_work=True)
    flags = replace(flags, model=flags.model or client.get("/v1/server")["planner_model"])
    return flags.create(client, planner.DEFINITION, f"Plan: {task}")


def _converse(session: Session, text: str, path: Path, *, as_json: bool) -> OrderFile:
    drafts = 0
    while True:
        outcome = Watch(session).follow(sessions.message(text))
        if outcome.status == "needs_input":
            text = _answer(outcome, path, as_json=as_json)
            continue
        if outcome.status != "done":
            outcome.exit(as_json=as_json)
        try:
            return planner.order_in(outcome.transcript.reply, session)
        except Usage as fault:
            if (drafts := drafts + 1) == _MOST_DRAFTS:
                seen = f"`corral log {session.handle}` shows its drafts."
                raise CorralError(f"The planner wrote no valid order. {fault.message}\n{seen}") from None
            output.note(f"{fault.message} The planner is asked to mend it.")
            text = f"{fault.message}\nReply with the whole order again, mended."


def _answer(outcome: Outcome, path: Path, *, as_json: bool) -> str:
    while approval.can_ask():
        print("Answer: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            break
        if line.strip():
            return line.strip()
    session = outcome.session
    asked = {"session_id": session.id, "status": "needs_input", "question": outcome.transcript.question}
    output.answer(asked, "", as_json=as_json)
    output.note(f"Answer with `corral plan -r {session.handle} ANSWER -o {shlex.quote(str(path))}`.")
    raise typer.Exit(ExitCode.NEEDS_INPUT)
