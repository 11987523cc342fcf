from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from corral.cli import connection, output, sessions
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.option_groups import Only, grouped
from corral.cli.options import Detach, Json
from corral.cli.orders import Settings, Trust
from corral.cli.resources import schedules
from corral.cli.resources.schedules import Schedule
from corral.cli.text import one_line, short_id
from corral.cli.watching.outcome import leave_running
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

schedule = typer.Typer()

_RECENT = 20
_HEADINGS = ("NAME", "CRON", "ZONE", "NEXT", "LAST", "ORDER")
_RUN_HEADINGS = ("STARTED", "BY", "SESSION", "STATUS", "WHY")

Wanted = Annotated[str, typer.Argument(metavar="ORDER", help="The order's file, or the schedule's name.")]


@schedule.command()
@grouped
def add(
    path: Annotated[Path, typer.Argument(metavar="ORDER", help="A work order's file.")],
    cron: Annotated[str | None, typer.Option("--cron", metavar="EXPR", help='Such as "0 3 * * 1-5".')] = None,
    zone: Annotated[
        str | None, typer.Option("--tz", metavar="ZONE", help="Such as Europe/Paris. Default: this machine's.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Default: the file's name.")] = None,
    *,
    flags: Annotated[Launch, Only("directory", "model", "agent", "allow", "secrets", "memory", "budget")],
    settings: Settings = None,
    trust: Trust = False,
    webhook: Annotated[
        str | None, typer.Option("--webhook", metavar="URL", help="Tell this URL when an order ends or needs a person.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run an order on a cron. It and -C DIR are copied now: add it again after a change."""
    from corral.cli.orders import file, running
    from corral.cli.resources import scheduling  # These are slow to import, and `ls` needs none of them.

    flags.check()
    order = file.read(path, settings or ())
    path = order.path or path
    name = one_line(name or path.stem, 256)
    client = connect(starts_work=True)
    old = scheduling.earlier(client, name, path)
    timing = scheduling.timing(cron, zone, old)
    if old and old.record.get("directory_id") and flags.directory is None:
        raise Usage(f"{old.handle} has a copy of a directory. Give -C DIR again, or remove the schedule first.")
    flags = running.checked(order, flags, trusted=trust)
    if secret := webhook and schedules.subscribe(client, webhook):
        output.note(f"The webhook's signing secret, shown only this once: {secret}")
    added = scheduling.save(client, order, flags, {"name": name, "schedule": timing}, old)
    output.note(f"{'Replaced' if old else 'Scheduled'} {added.handle}. Next run: {_next(added)}.")
    output.note(f"`corral schedule run {added.handle}` tries it now.")
    if order.order.on_ask == "wait" and not webhook:
        output.note("A run waits for a person only if a webhook tells one, and fails otherwise. See --webhook.")
    if not connection.remote():
        output.note("The background server stays up for it. After a reboot, `corral schedule ls` starts it again.")
    output.answer(_as_json(added) | {"webhook_secret": secret}, "", as_json=as_json)


@schedule.command()
def ls(
    wanted: Annotated[str | None, typer.Argument(metavar="ORDER", help="List this one's runs.")] = None,
    as_json: Json = False,
) -> None:
    """List the schedules, or the latest runs of one."""
    client = connect()
    if wanted is not None:
        found = schedules.find(client, wanted)
        runs = list(found.runs(_RECENT))
        none = f"It has not run yet. `corral schedule run {found.handle}` runs it now."
        layout.print_list(runs, _RUN_HEADINGS, (_run_row(found, run) for run in runs), if_none=none, as_json=as_json)
        return
    everything = sorted(schedules.everything(client), key=lambda each: each.name)
    shown = [_as_json(each) for each in everything]
    rows = [_row(each, fields) for each, fields in zip(everything, shown, strict=True)]
    none = "There are no schedules yet. `corral schedule add ORDER --cron EXPR` makes one."
    layout.print_list(shown, _HEADINGS, rows, if_none=none, as_json=as_json)


@schedule.command()
def run(wanted: Wanted, detach: Detach = False, as_json: Json = False) -> None:
    """Run it now, just as its cron would, and watch it."""
    from corral.cli.orders import running

    found = schedules.find(connect(starts_work=True), wanted)
    if found.lags_behind(Path(wanted)):
        output.note(f"{wanted} has changed. This runs the schedule's copy, until you add it again.")
    started = found.client.post(f"{found.path}/run", {})
    if started["error"]:
        raise CorralError(started["error"]["message"])
    # Only a run by hand becomes this directory's latest session, or a cron would change what `-c` continues.
    found.client.post(f"/v1/sessions/{started['session_id']}", {"metadata": sessions.labels(None)})
    session = sessions.fetch(found.client, started["session_id"])
    if detach:
        leave_running(session, as_json=as_json)
    running.watch(session).exit(as_json=as_json)


@schedule.command()
def pause(wanted: Wanted, as_json: Json = False) -> None:
    """Leave out its slots until it is resumed."""
    found = _after(wanted, "pause")
    output.note(f"Paused {found.handle}.")
    output.answer(_as_json(found), "", as_json=as_json)


@schedule.command()
def resume(wanted: Wanted, as_json: Json = False) -> None:
    """Go on from its next slot."""
    found = _after(wanted, "unpause")
    output.note(f"Resumed {found.handle}. Next run: {_next(found)}.")
    output.answer(_as_json(found), "", as_json=as_json)


@schedule.command()
def rm(wanted: Wanted, as_json: Json = False) -> None:
    """Remove a schedule. Its sessions and their receipts stay."""
    found = _after(wanted, "archive")
    found.release()
    output.note(f"Removed {found.handle}.")
    output.answer({"id": found.record["id"], "name": found.name, "deleted": True}, "", as_json=as_json)


def _after(wanted: str, action: str) -> Schedule:
    found = schedules.find(connect(), wanted)
    return Schedule(found.client, found.client.post(f"{found.path}/{action}", {}))


def _as_json(each: Schedule) -> JsonObject:
    timing = each.record["schedule"] or {}
    upcoming = timing.get("upcoming_runs_at", ()) if each.record["status"] == "active" else ()
    return {name: each.record[name] for name in ("id", "name", "status", "paused_reason")} | {
        "order": each.order_path,
        "cron": timing.get("expression"),
        "timezone": timing.get("timezone"),
        "next_run_at": next(iter(upcoming), None),
        "last_run": next(each.runs(1), None),
    }


def _row(each: Schedule, fields: JsonObject) -> list[str]:
    last_run = fields["last_run"]
    last = f"{last_run['status']}, {_time(each, last_run['created_at'])}" if last_run else "-"
    return [each.name, fields["cron"] or "-", fields["timezone"] or "-", _next(each), last, each.order_path or ""]


def _run_row(each: Schedule, run: JsonObject) -> list[str]:
    by = "cron" if run["trigger_context"]["type"] == "schedule" else "hand"
    session = short_id(run["session_id"]) if run["session_id"] else "-"
    return [_time(each, run["created_at"]), by, session, run["status"], run["message"] or ""]


def _next(each: Schedule) -> str:
    if reason := each.record["paused_reason"]:
        return f"paused ({reason['error']['type']})" if reason["type"] == "error" else "paused"
    upcoming = (each.record["schedule"] or {}).get("upcoming_runs_at")
    return _time(each, upcoming[0]) if upcoming else "-"


def _time(each: Schedule, moment: str) -> str:
    zone = ZoneInfo(timing["timezone"]) if (timing := each.record["schedule"]) else None
    return f"{datetime.fromisoformat(moment).astimezone(zone):%a %Y-%m-%d %H:%M %Z}"
