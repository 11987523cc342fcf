"""The commands that act on a session that already exists."""

from collections.abc import Callable
from typing import Annotated

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Detach, Json, SessionName
from corral.cli.reading.entries import Call
from corral.cli.resources import network
from corral.cli.watching import approval
from corral.cli.watching.outcome import leave_running
from corral.cli.watching.watch import Watch
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

CallIds = Annotated[
    list[str] | None, typer.Option("--call", metavar="ID", help="Only this call. Repeatable. Default: all that wait.")
]


def attach(wanted: SessionName = None, as_json: Json = False) -> None:
    """It starts from the last message. If the agent has finished, it prints the answer."""
    Watch(sessions.find(connect(), wanted)).attach().exit(as_json=as_json)


def approve(wanted: SessionName = None, calls: CallIds = None, detach: Detach = False, as_json: Json = False) -> None:
    """It then watches the session, as `run` does."""
    _answer(wanted, calls, approval.allow, detach=detach, as_json=as_json)


def deny(
    wanted: SessionName = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="What to tell the agent.")] = None,
    calls: CallIds = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """It then watches the session, as `run` does."""
    _answer(wanted, calls, lambda call: approval.deny(call, reason), detach=detach, as_json=as_json)


def stop(wanted: SessionName = None, as_json: Json = False) -> None:
    """The session and its files stay, and `corral run -r` continues it."""
    session = sessions.find(connect(), wanted)
    stopped = session.stop()
    output.note(f"Stopped session {session.handle}." if stopped else f"Session {session.handle} is not at work.")
    output.answer({"session_id": session.id, "stopped": stopped}, "", as_json=as_json)


def rm(
    wanted: SessionName = None,
    force: Annotated[bool, typer.Option("--force", "-f", help="Stop it first if it is running.")] = False,
    as_json: Json = False,
) -> None:
    session = sessions.find(connect(), wanted)
    if session.is_running:
        if not force:
            raise Invalid(f"Session {session.handle} is running. Stop it first, or add --force.")
        session.stop()
    network.delete_with_environment(session)
    output.note(f"Deleted session {session.handle}.")
    output.answer({"session_id": session.id, "deleted": True}, "", as_json=as_json)


def _answer(
    wanted: str | None, ids: list[str] | None, decide: Callable[[Call], JsonObject], *, detach: bool, as_json: bool
) -> None:
    session = sessions.find(connect(), wanted)
    watch = Watch(session)
    watch.catch_up(show=False)
    waiting = {call.id: call for call in watch.transcript.open_calls.values() if call.needs_approval}
    if not waiting:
        raise Invalid(f"Nothing in session {session.handle} waits for approval.")
    if unknown := set(ids or ()) - waiting.keys():
        raise Usage(f"{min(unknown)} does not wait for approval. These do: {', '.join(waiting)}.")
    answers = [decide(call) for call in waiting.values() if not ids or call.id in ids]
    if detach:
        leave_running(session, *answers, as_json=as_json)
    watch.follow(*answers).exit(as_json=as_json)
