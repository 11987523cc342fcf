from collections.abc import Iterator
from typing import Annotated

import typer

from corral.cli import drawing, network, output, sessions
from corral.cli.connection import connect
from corral.cli.feed import Feed
from corral.cli.options import Json, SessionName
from corral.cli.sessions import STOPS, Session
from corral.cli.transcript import Call, Entry, Notice, Transcript
from corral.domain.json import JsonObject


def log(
    wanted: SessionName = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the agent stops.")] = False,
    errors: Annotated[bool, typer.Option("--errors", help="Only failed calls and errors.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing from commands and results.")] = False,
    egress: Annotated[bool, typer.Option("--egress", help="Only what the proxy allowed and refused.")] = False,
    as_json: Json = False,
) -> None:
    """Steps are numbered: each is a message of yours, or one reply of the model with its calls.

    With --json, it prints the log's events, one to a line.
    """
    session = sessions.find(connect(), wanted)
    if egress:
        network.show_decisions(_events(session, follow=follow), errors=errors, as_json=as_json)
        return
    transcript = Transcript()
    printer = drawing.Printer(drawing.open_console(stderr=False), lines=None if full else 20, numbered=True)

    def show(entries: list[Entry]) -> None:
        for entry in entries:
            if not errors or (isinstance(entry, Call | Notice) and entry.failed):
                printer.print(entry)

    for event in _events(session, follow=follow):
        if not as_json:
            show(transcript.add(event))
        elif not errors or event.get("is_error") or event["type"] == "session.error":
            output.print_json(event)
    show([*transcript.release_reply(), *transcript.open_calls.values()])


def _events(session: Session, *, follow: bool) -> Iterator[JsonObject]:
    changes, last_id = [], None
    for event in session.history():
        yield event
        last_id = event["id"]
        if event["type"].startswith("session.status_"):
            changes = [event]
    if not follow or session.stopped_at(changes) or not (changes or session.is_running):
        return
    with Feed(session, last_id) as feed:
        for event in feed:
            if "id" in event:
                yield event
            if event["type"] in (*STOPS, "session.deleted"):
                return
