from typing import Annotated

import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.display.inspector import Inspector
from corral.cli.options import Json, SessionName
from corral.cli.reading.timeline import Timeline


def context(
    wanted: SessionName = None,
    at: Annotated[
        str | None, typer.Option("--at", metavar="N", help="The request that made this step or event, or first saw it.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="List every part, with its event id.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Print the whole text of every part.")] = False,
    as_json: Json = False,
) -> None:
    """It shows the tokens against the budget, each part and its reason, what was left out, the goal and health."""
    session = sessions.find(connect(), wanted)
    timeline = Timeline(session)
    query = {} if at is None else {"at": timeline.events(at)[0]["id"]}
    view, goal = (session.client.get(f"{session.path}/{name}", query) for name in ("context", "state"))
    if as_json:
        output.print_json(view | {"state": goal})
        return
    when = "now" if at is None else f"at {'step ' if at.isdecimal() else ''}{at}"
    title, console = f"Session {session.handle}, {when}", layout.open_console(stderr=False)
    inspector = Inspector(view, goal, timeline.step_of, everything)
    for line in inspector.whole_text(title) if full else inspector.overview(title):
        console.print(line, soft_wrap=full, no_wrap=True, overflow="ignore" if full else "ellipsis")
