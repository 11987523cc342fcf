"""The commands that change what a session's model sees. They work while it runs, between two requests."""

from typing import Annotated

import typer

from corral.cli import local_model, output, sessions, units
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Json, SessionName
from corral.cli.reading.timeline import Timeline
from corral.cli.sessions import Session
from corral.cli.text import one_line
from corral.domain.json import JsonObject


def compact(
    wanted: SessionName = None,
    keep: Annotated[str | None, typer.Option(metavar="TEXT", help="What the summary must keep.")] = None,
    as_json: Json = False,
) -> None:
    """Your messages, the pins and the goal state stay word for word, and the log keeps everything."""
    session = sessions.find(connect(starts_work=True), wanted)
    local_model.prepare(session.model)
    before = _tokens(session)
    event = session.client.post(f"{session.path}/compact", {"instructions": keep})
    if fault := event.get("summary_fault"):
        output.note(f"{fault}\nA list of the files, commands and failures stands in for it.")
    done = f"Compacted: {before:,} → {_tokens(session):,} tokens." if event.get("through") else "Nothing to compact."
    _report(session, event, done, as_json=as_json)


def clear(wanted: SessionName = None, as_json: Json = False) -> None:
    """The pins, the files and the log stay. The goal state goes."""
    session = sessions.find(connect(), wanted)
    before = _tokens(session)
    event = session.client.post(f"{session.path}/clear", {})
    undo = f"`corral rewind {session.handle} --to {event['id']}` undoes it."
    _report(session, event, f"Cleared: {before:,} → {_tokens(session):,} tokens. {undo}", as_json=as_json)


def pin(
    wanted: SessionName = None,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="Without it, the pins are listed.")] = None,
    supersedes: Annotated[
        str | None, typer.Option(metavar="ID", help="A pin, event or step that this corrects. It leaves the view.")
    ] = None,
    as_json: Json = False,
) -> None:
    if text is None and supersedes is not None:
        raise Usage("--supersedes needs the --text that takes its place.")
    if text is not None and not text.strip():
        raise Usage("--text is empty.")
    session = sessions.find(connect(), wanted)
    if text is None:
        pins = _in_force(session, "pins")
        _list(pins, [each["text"].strip().replace("\n", "\n    ") for each in pins], "pins", as_json=as_json)
        return
    corrected = None if supersedes is None else _one_event(Timeline(session), supersedes)
    event = session.client.post(f"{session.path}/pins", {"text": text, "supersedes": corrected})
    _report(session, event, "Pinned.", shown=event["id"], as_json=as_json)


def unpin(
    pin_id: Annotated[str, typer.Option("--id", metavar="ID", help="As `corral pin` lists it.")],
    wanted: SessionName = None,
    as_json: Json = False,
) -> None:
    """What the pin had superseded comes back into view, unless that was another pin."""
    _lift(sessions.find(connect(), wanted), "pins", pin_id, "Unpinned.", as_json=as_json)


def exclude(
    wanted: SessionName = None,
    places: Annotated[
        list[str] | None,
        typer.Option("--step", metavar="N", help="A step or an event id. Repeatable. Without it, lists exclusions."),
    ] = None,
    results: Annotated[bool, typer.Option("--results", help="Only those steps' results, and not the calls.")] = False,
    as_json: Json = False,
) -> None:
    """The log keeps it, and `corral include` brings it back."""
    if results and not places:
        raise Usage("--results needs a --step.")
    session = sessions.find(connect(), wanted)
    timeline = Timeline(session)
    if not places:
        exclusions = _in_force(session, "exclusions")
        _list(exclusions, [_extent(timeline, each) for each in exclusions], "exclusions", as_json=as_json)
        return
    events = [event for place in places for event in timeline.events(place)]
    event_ids = [event["id"] for event in events if not results or event["type"].endswith("tool_result")]
    if not event_ids:
        raise Usage(f"There are no results in {', '.join(places)}.")
    event = session.client.post(f"{session.path}/exclusions", {"event_ids": list(dict.fromkeys(event_ids))})
    _report(session, event, f"Excluded {_extent(timeline, event)}.", shown=event["id"], as_json=as_json)


def include(
    exclusion_id: Annotated[str, typer.Option("--id", metavar="ID", help="As `corral exclude` lists it.")],
    wanted: SessionName = None,
    as_json: Json = False,
) -> None:
    _lift(sessions.find(connect(), wanted), "exclusions", exclusion_id, "The exclusion is lifted.", as_json=as_json)


def _report(session: Session, event: JsonObject, done: str, *, shown: str = "", as_json: bool) -> None:
    queued = f"Queued: a model is still at work. `corral log {session.handle}` will show when it has been applied."
    output.note(done if event.get("processed_at") else queued)
    output.answer(event, shown, as_json=as_json)


def _tokens(session: Session) -> int:
    return int(session.client.get(f"{session.path}/context")["tokens"])


def _in_force(session: Session, kind: str) -> list[JsonObject]:
    return list(session.client.each(f"{session.path}/{kind}", {}))


def _list(events: list[JsonObject], lines: list[str], kind: str, *, as_json: bool) -> None:
    if not events:
        output.note(f"There are no {kind}.")
    listed = (f"{event['id']}  {line}" for event, line in zip(events, lines, strict=True))
    output.answer(events, "\n".join(listed), as_json=as_json)


def _lift(session: Session, kind: str, event_id: str, done: str, *, as_json: bool) -> None:
    in_force = [event["id"] for event in _in_force(session, kind)]
    if event_id not in in_force:
        raise Usage(f"{event_id[:80]!r} is not among the {kind}, which are: {', '.join(in_force) or 'none'}.")
    _report(session, session.client.delete(f"{session.path}/{kind}/{event_id}"), done, as_json=as_json)


def _one_event(timeline: Timeline, place: str) -> str:
    first, *others = events = timeline.events(place)
    if others:
        choices = "".join(f"\n  {each['id']}  {each['type']} {one_line(each.get('name', ''), 64)}" for each in events)
        raise Usage(f"Step {place} has several events. Give --supersedes the id of one:{choices}")
    return str(first["id"])


def _extent(timeline: Timeline, exclusion: JsonObject) -> str:
    steps = {timeline.step_of[each] for each in exclusion["event_ids"] if each in timeline.step_of}
    return units.count(len(exclusion["event_ids"]), "event") + (f" of {units.steps(steps)}" if steps else "")
