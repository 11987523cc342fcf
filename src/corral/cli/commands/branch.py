"""The commands that start a session from another."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import local_model, output, sessions
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Json, SessionName
from corral.cli.orders import ORDERS, Force
from corral.cli.reading.timeline import Timeline
from corral.cli.resources import network
from corral.cli.sessions import Session
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

At = Annotated[str | None, typer.Option("--at", metavar="N", help="The last step or event to keep. Default: now.")]
Model = Annotated[str | None, typer.Option("--model", "-m", metavar="MODEL", help="The new session's model.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="Name the new session.")]


def fork(
    wanted: SessionName = None, at: At = None, model: Model = None, name: Name = None, as_json: Json = False
) -> None:
    """It has the same past and its own copy of the files. It is idle, and `corral run -c` continues it."""
    source = sessions.find(connect(), wanted)
    new = _branch(source, "fork", {}, at=at, model=model, name=name)
    _announce(new, f"Forked {source.handle} as {new.handle}, on {new.model}.", as_json=as_json)


def handoff(
    goal: Annotated[str, typer.Option("--goal", metavar="TEXT", help="What the new session is to achieve.")],
    wanted: SessionName = None,
    at: At = None,
    model: Model = None,
    name: Name = None,
    path: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="ORDER", help="Write a work order to edit, and start nothing."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """It gets the files, the pins, the goal state and a briefing. It is idle, and `corral run -c` starts it."""
    if not goal.strip():
        raise Usage("--goal is empty.")
    if path and (model or name):
        raise Usage("-o starts no session, so it takes no -m or --name. Give them to `corral run -f`.")
    source = sessions.find(connect(starts_work=True), wanted)
    local_model.prepare(source.model)
    if path:
        _write_order(source, goal, at, path, force=force, as_json=as_json)
        return
    fields = {"goal": goal, "title": sessions.title(goal)}
    new = _branch(source, "handoff", fields, at=at, model=model, name=name)
    if fault := next(new.history(limit=1)).get("summary_fault"):
        output.note(f"{fault}\nThe briefing has your messages in its place.")
    briefing = f"`corral context {new.handle} --full` shows the briefing."
    _announce(new, f"Handed off from {source.handle} to {new.handle}. {briefing}", as_json=as_json)


def _write_order(source: Session, goal: str, at: str | None, path: Path, *, force: bool, as_json: bool) -> None:
    from corral.cli.orders import file  # Its validation is slow to import.

    file.require_free(path, force=force)
    cut = None if at is None else Timeline(source).after(at)
    draft = source.client.post(f"{ORDERS}/drafts", {"session_id": source.id, "goal": goal, "before_event_id": cut})
    if draft["summary_fault"]:
        output.note(f"{draft['summary_fault']}\nThe order has your messages in its place.")
    file.save(file.OrderFile(order=draft["order"], needs=file.Needs.of(source)), path)
    output.answer({"path": str(path), "order": draft["order"]}, "", as_json=as_json)
    output.note(
        f"Wrote {path}. It holds no files: `corral apply {source.handle}` brings this session's here.\n"
        f"Edit it, then start it with `corral run -C . -f {shlex.quote(str(path))}`."
    )


def _branch(
    source: Session, route: str, fields: JsonObject, *, at: str | None, model: str | None, name: str | None
) -> Session:
    client = source.client
    if name is not None:
        sessions.check_name(client, name)
    cut = None if at is None else Timeline(source).after(at)
    copy_of = {key: value for key, value in source.record["metadata"].items() if key == sessions.COPY_OF}
    metadata = copy_of | sessions.labels(name)
    with network.copied(source) as environment_id:
        fields = fields | {"before_event_id": cut, "environment_id": environment_id, "metadata": metadata}
        new = Session(client, client.post(f"{source.path}/{route}", fields))
        try:
            # Naming the stored agent with another model would lose whatever the source had overridden.
            return new.running_on(model) if model is not None else new
        except CorralError:
            client.delete(new.path)
            raise


def _announce(new: Session, done: str, *, as_json: bool) -> None:
    output.answer({"session_id": new.id, "name": new.name, "model": new.model}, new.id, as_json=as_json)
    output.note(f"{done}\n`corral run -c PROMPT` continues it.")
