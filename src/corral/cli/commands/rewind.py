from collections.abc import Iterator
from typing import Annotated

import typer

from corral.cli import editor, local_model, output, sessions, units
from corral.cli.connection import connect
from corral.cli.failure import Usage
from corral.cli.options import Json, SessionName
from corral.cli.reading import context_events
from corral.cli.reading.timeline import Timeline
from corral.cli.sessions import Session
from corral.cli.text import one_line
from corral.cli.watching.watch import Watch
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

_MOST_NAMED = 8


def rewind(
    to: Annotated[str, typer.Option("--to", metavar="N", help="The first step or event to undo.")],
    wanted: SessionName = None,
    edit: Annotated[bool, typer.Option("--edit", help="Change that message in $EDITOR, and run on from it.")] = False,
    keep_files: Annotated[bool, typer.Option("--keep-files", help="Leave the files as they are now.")] = False,
    as_json: Json = False,
) -> None:
    """The context and the files go back to just before step N. The log keeps all, so a rewind can be undone."""
    session = sessions.find(connect(starts_work=edit), wanted)
    if session.is_running:
        ways = f"`corral stop {session.handle}` stops it, and `corral fork {session.handle} --at N` leaves it running"
        raise Invalid(f"Session {session.handle} cannot be rewound while it runs. {ways}.")
    timeline = Timeline(session)
    if not edit:
        output.answer(_rewind(session, timeline, to, files=not keep_files), "", as_json=as_json)
        return
    original = _editable(timeline, to)
    local_model.prepare(session.model)
    with editor.edited(original) as text:
        _rewind(session, timeline, to, files=not keep_files)
        outcome = Watch(session.refreshed()).follow(sessions.message(text))
    outcome.exit(as_json=as_json)


def _rewind(session: Session, timeline: Timeline, to: str, *, files: bool) -> JsonObject:
    rewound = session.client.post(f"{session.path}/rewind", {"before_event_id": timeline.before(to), "files": files})
    lineage = timeline.transcript.lineage
    output.note(context_events.follow_rewind(lineage, rewound))
    if lasting := list(_not_undone(rewound["not_undone"])):
        output.note("\n  - ".join(["Not undone:", *lasting]))
    keep = "" if files else " --keep-files"
    output.note(f"`corral rewind {session.handle} --to {rewound['id']}{keep}` undoes this rewind.")
    return rewound


def _not_undone(lasting: JsonObject) -> Iterator[str]:
    if lasting["cost_usd"]:
        yield f"{units.dollars(lasting['cost_usd'])} spent on models"
    named = {
        "calls that left the sandbox": [call["tool"] for call in lasting["calls"]],
        "requests to": lasting["hosts"],
        "files that could not be restored exactly": lasting["files"],
        "writes to memory": lasting["memories"],
    }
    for what, names in named.items():
        if distinct := [one_line(name, 200) for name in dict.fromkeys(names)]:
            more = " and more, which --json lists" if distinct[_MOST_NAMED:] else ""
            yield f"{what}: {', '.join(distinct[:_MOST_NAMED])}{more}"


def _editable(timeline: Timeline, place: str) -> str:
    event = timeline.events(place)[0]
    if event["type"] != "user.message":
        hint = f" The nearest is step {step}." if (step := timeline.message_before(place)) else ""
        raise Usage(f"--edit changes a message of yours, and {place} is not one.{hint}")
    if any(block["type"] != "text" for block in event["content"]):
        raise Usage("That message has attachments, which --edit would lose. Rewind without it, and send a new one.")
    return "\n".join(block["text"] for block in event["content"])
