from itertools import islice
from typing import Annotated

import typer
from rich.text import Text

from corral.cli import output, sessions, units
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.options import Json
from corral.cli.orders import ORDERS, receipt
from corral.cli.sessions import Session
from corral.cli.text import one_line
from corral.domain.json import JsonObject

_RECENT = 20
_HEADINGS = ("SESSION", "NAME", "STATUS", "MODEL", "COST", "STARTED", "TASK")
_COLOURS = {"running": "cyan", "needs_input": "yellow", "done": "green", "verified": "green", "idle": ""}


def ls(
    wanted: Annotated[str | None, typer.Argument(metavar="SESSION", help="Only this one.")] = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help=f"List all, not the latest {_RECENT}.")] = False,
    as_json: Json = False,
) -> None:
    client = connect()
    found = sessions.newest_first(client, {"limit": 100}) if wanted is None else iter([sessions.find(client, wanted)])
    shown = list(found if everything else islice(found, _RECENT))
    if as_json:
        output.print_json([_as_json(session) for session in shown])
    elif shown:
        layout.print_table(_HEADINGS, map(_row, shown))
    else:
        output.note("There are no sessions yet. `corral run PROMPT` starts one.")
    if next(found, None):
        output.note("There are older sessions. `corral ls --all` lists them too.")


def _status(session: Session) -> str:
    status = "needs_input" if session.has_asked() else session.status
    if session.status == "done" and session.record.get("work_order_id"):
        order = session.client.get(ORDERS, {"session_id": session.id, "limit": 1})["data"][0]
        return receipt.status_of(order) if order["status"] in ("verified", "failed") else status
    return status


def _as_json(session: Session) -> JsonObject:
    return {
        "session_id": session.id,
        "name": session.name,
        "status": _status(session),
        "agent": session.record["agent"]["name"],
        "model": session.model,
        "cost_usd": session.record["corral"]["cost_usd"],
        "created_at": session.record["created_at"],
        "title": session.record["title"],
    }


def _row(session: Session) -> list[Text]:
    status = _status(session)
    return [
        Text(session.short_id),
        Text(one_line(session.name or "-", 64), "bold"),
        Text(status, _COLOURS.get(status, "red")),
        Text(one_line(session.model, 24)),
        Text(units.dollars(session.record["corral"]["cost_usd"])),
        Text(units.age(session.record["created_at"])),
        Text(one_line(session.record["title"] or "", 80), "dim"),
    ]
