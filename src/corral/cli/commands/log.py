from collections.abc import Iterator
from typing import Annotated

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.display import drawing, layout
from corral.cli.options import Json, SessionName
from corral.cli.reading.egress import show_decisions
from corral.cli.reading.entries import Call, Entry, Notice
from corral.cli.reading.grep import Grep
from corral.cli.reading.timeline import undone_steps
from corral.cli.reading.transcript import Transcript
from corral.cli.resources import threads
from corral.cli.sessions import STOPS, Session
from corral.cli.watching.feed import Feed
from corral.domain.json import JsonObject


def log(
    wanted: SessionName = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the agent stops.")] = False,
    text: Annotated[str | None, typer.Option("--grep", metavar="TEXT", help="Only what has this text.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Only failed calls and errors.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Cut nothing from commands and results.")] = False,
    egress: Annotated[bool, typer.Option("--egress", help="Only what the proxy allowed and refused.")] = False,
    thread: Annotated[
        str | None, typer.Option("--thread", metavar="THREAD", help="A child's own log, by its name or id prefix.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Steps are numbered: each is a message of yours, or one reply of the model with its calls. ↩ marks the undone.

    With --json, it prints the log's events, one to a line.
    """
    session = sessions.find(connect(), wanted)
    child = None if thread is None else threads.find(session, thread)
    child = child if child and child.is_child else None
    grep = Grep(text) if text else None
    events = _child_events(child, follow=follow) if child else _events(session, follow=follow)
    if grep and (egress or as_json):
        events = filter(grep.is_in, events)
    if egress:
        show_decisions(events, errors=errors, as_json=as_json)
        return
    transcript = Transcript()
    console, undone = layout.open_console(stderr=False), set() if as_json or child else undone_steps(session)
    printer = drawing.Printer(console, lines=None if full else 20, numbered=True, undone=undone)

    def show(entries: list[Entry]) -> None:
        for entry in entries:
            if errors and not (isinstance(entry, Call | Notice) and entry.failed):
                continue
            if not grep or grep.matches(entry):
                printer.print(grep.narrowed(entry) if grep and not full else entry)

    for event in events:
        if not as_json:
            show(transcript.add(event))
        elif not errors or _is_failure(event):
            output.print_json(event)
    show([*transcript.release_reply(), *transcript.open_calls.values()])
    if transcript.had_children and not (grep or errors or child):
        console.print(*threads.tree(threads.of(session)), sep="\n", soft_wrap=True)
        output.note(f"`corral log {session.handle} --thread THREAD` shows a child's own steps.")
    if grep and not (grep.found or errors or as_json):
        grep.suggest(session)


def _is_failure(event: JsonObject) -> bool:
    """The end of a request is not one: a `session.error` has the cause, and a model may never have been asked."""
    failed = event.get("is_error") or event.get("summary_fault") or event["type"] == "session.error"
    return bool(failed) and event["type"] != "span.model_request_end"


def _child_events(child: threads.Thread, *, follow: bool) -> Iterator[JsonObject]:
    stops, last_id, at_work = ("session.thread_status_idle", "session.thread_status_terminated"), None, True
    for event in child.history():
        yield event
        last_id = event["id"]
        at_work = event["type"] not in stops if event["type"].startswith("session.thread_status_") else at_work
    if follow and at_work:
        with Feed(child.session, last_id, stream=f"{child.path}/stream") as feed:
            for event in feed:
                if "id" in event:
                    yield event
                if event["type"] in (*stops, "session.status_terminated", "session.deleted"):
                    return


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
