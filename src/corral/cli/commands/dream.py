import time
from typing import Annotated

import typer

from corral.cli import local_model, output, sessions, units
from corral.cli.client import Client
from corral.cli.connection import connect
from corral.cli.failure import ExitCode, Usage
from corral.cli.options import Json
from corral.cli.resources import memory
from corral.cli.text import one_line, short_id
from corral.domain.json import JsonObject

dream = typer.Typer()

_DREAMS, _SCHEDULES = "/v1/dreams", "/v1/dream_schedules"
_LIVE = ("pending", "running")

Store = Annotated[str, typer.Argument(metavar="STORE", help="A memory store's name or id.")]
Which = Annotated[str | None, typer.Argument(metavar="DREAM", help="An id prefix. Default: the latest.")]
Model = Annotated[str | None, typer.Option("--model", "-m", metavar="MODEL", help="Default: the dreamer role's.")]
Instructions = Annotated[str | None, typer.Option(metavar="TEXT", help="What to look for, or how to arrange it.")]
InPlace = Annotated[bool, typer.Option("--in-place", help="Write to the store itself, and not to a copy.")]
Everywhere = Annotated[bool, typer.Option("--all", help="Also read new sessions that did not have the store.")]


@dream.command()
def run(
    store: Store,
    named: Annotated[
        list[str] | None,
        typer.Option("--session", metavar="SESSION", help="Repeatable. Default: those since the last dream."),
    ] = None,
    everywhere: Everywhere = False,
    model: Model = None,
    instructions: Instructions = None,
    in_place: InPlace = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Print the dream's id and return.")] = False,
    as_json: Json = False,
) -> None:
    """Tidy a memory store in the light of past sessions, and show the diff."""
    if named and everywhere:
        raise Usage("Give --session or --all, not both.")
    client = connect(starts_work=True)
    store_id = memory.named(client, store)["id"]
    read: JsonObject = {"type": "new_sessions", "scope": _scope(everywhere)}
    if named:
        read = {"type": "sessions", "session_ids": sorted({sessions.find(client, each).id for each in named})}
    inputs = [{"type": "memory_store", "memory_store_id": store_id}, read]
    made = client.post(_DREAMS, {"inputs": inputs, **_manner(store_id, model, instructions, in_place)})
    if detach:
        output.answer(made, made["id"], as_json=as_json)
        return
    output.note(f"Dream {_handle(made)} reads {units.count(len(made['inputs'][1]['session_ids']), 'session')}.")
    _show(client, _ended(client, made), as_json=as_json)


@dream.command()
def diff(which: Which = None, as_json: Json = False) -> None:
    """Show what a dream changed, and the events that it cites."""
    client = connect()
    _show(client, _find(client, which), as_json=as_json)


@dream.command()
def apply(which: Which = None, as_json: Json = False) -> None:
    """Make a dream's changes in the store that it read."""
    client = connect()
    done = client.post(f"{_DREAMS}/{_find(client, which)['id']}/apply", {})
    output.note(f"Changed {', '.join(done['paths'])}." if done["paths"] else "The store has these changes already.")
    output.answer(done, "", as_json=as_json)


@dream.command()
def cancel(which: Which = None, as_json: Json = False) -> None:
    """Stop a dream. What it has written stays."""
    client = connect()
    canceled = client.post(f"{_DREAMS}/{_find(client, which)['id']}/cancel", {})
    output.note(f"Canceled. `corral dream diff {_handle(canceled)}` shows what it wrote.")
    output.answer(canceled, "", as_json=as_json)


@dream.command()
def ls(as_json: Json = False) -> None:
    """List the latest dreams, and the schedules."""
    client = connect()
    dreams, schedules = client.get(_DREAMS)["data"], list(client.each(_SCHEDULES, {}))
    names = {each["id"]: one_line(each["name"], 40) for each in client.each(memory.STORES, {"limit": 100})}

    def name(store_id: str) -> str:
        return names.get(store_id, store_id)

    lines = [f"{_handle(d)}  {d['status']:9}  {_when(d['created_at'])}  {name(_store_id(d))}" for d in dreams]
    for each in schedules:
        skipped = f"; last skipped: {each['skipped']}" if each["skipped"] else ""
        timing = f"{each['schedule']['expression']}, {each['schedule']['timezone']}{skipped}"
        lines.append(f"{'':8}  scheduled  {_when(each['next_run_at'])}  {name(each['memory_store_id'])} ({timing})")
    if not lines:
        output.note("There are no dreams yet. `corral dream run STORE` starts one.")
    output.answer({"dreams": dreams, "schedules": schedules}, "\n".join(lines), as_json=as_json)


@dream.command()
def schedule(
    store: Store,
    cron: Annotated[str, typer.Option(metavar="EXPR", help="Five fields.")] = "0 3 * * *",
    tz: Annotated[str, typer.Option(metavar="ZONE", help="An IANA name, such as Europe/Paris.")] = "UTC",
    off: Annotated[bool, typer.Option("--off", help="Remove the store's schedule.")] = False,
    everywhere: Everywhere = False,
    model: Model = None,
    instructions: Instructions = None,
    in_place: InPlace = False,
    as_json: Json = False,
) -> None:
    """Dream nightly, over the sessions since the last dream."""
    client = connect(starts_work=True)
    store_id = memory.named(client, store)["id"]
    if off:
        if not (old := next((s for s in client.each(_SCHEDULES, {}) if s["memory_store_id"] == store_id), None)):
            raise Usage(f"{store} has no schedule.")
        output.answer(client.delete(f"{_SCHEDULES}/{old['id']}"), "", as_json=as_json)
        return
    fields = {
        "memory_store_id": store_id,
        "schedule": {"expression": cron, "timezone": tz},
        "scope": _scope(everywhere),
    }
    made = client.post(_SCHEDULES, fields | _manner(store_id, model, instructions, in_place))
    output.note(f"The next dream is at {_when(made['next_run_at'])}. `corral dream diff` will show it.")
    output.answer(made, "", as_json=as_json)


def _manner(store_id: str, model: str | None, instructions: str | None, in_place: bool) -> JsonObject:
    if model:
        local_model.prepare(model)
    behavior = {"type": "update_existing", "memory_store_id": store_id} if in_place else {"type": "create_new"}
    return {"model": model, "instructions": instructions, "output_behavior": behavior}


def _ended(client: Client, record: JsonObject) -> JsonObject:
    told = False
    try:
        while (record := client.get(f"{_DREAMS}/{record['id']}"))["status"] in _LIVE:
            if record["session_id"] and not told:
                output.note(f"`corral attach {short_id(record['session_id'])}` watches it.")
                told = True
            time.sleep(0.25)
    except KeyboardInterrupt:
        output.note(f"The dream goes on. `corral dream cancel {_handle(record)}` stops it.")
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    return record


def _show(client: Client, record: JsonObject, *, as_json: bool) -> None:
    found = client.get(f"{_DREAMS}/{record['id']}/diff")
    changes = found["data"]
    patch = "".join(change["patch"] or f"{change['path']}: redacted\n" for change in changes)
    output.answer(record | {"changes": changes, "report": found["report"]}, patch.removesuffix("\n"), as_json=as_json)
    if not as_json:
        cited = {each["event_id"]: each for change in changes for each in change["citations"]}
        for event_id, each in cited.items():
            output.note(f"[{event_id}] {short_id(each['session_id'])}: {one_line(each['text'], 100)}")
    if found["report"]:
        output.note(found["report"])
    if record["error"]:
        output.note(f"Dream {_handle(record)} failed: {record['error']['message']}")
        raise typer.Exit(ExitCode.FAILED)
    summary = f"Dream {_handle(record)} is {record['status']}, and has changed {units.count(len(changes), 'file')}"
    if record["output_behavior"]["type"] == "create_new" and record["status"] == "completed" and changes:
        summary += f" in a copy. `corral dream apply {_handle(record)}` changes the store itself"
    output.note(f"{summary}.")


def _find(client: Client, which: str | None) -> JsonObject:
    prefix = "drm_" + (which or "").removeprefix("drm_")
    matches = (d for d in client.each(_DREAMS, {"include_archived": True, "limit": 100}) if d["id"].startswith(prefix))
    if not (first := next(matches, None)):
        raise Usage(f"There is no dream {which or 'yet'}. `corral dream ls` lists them.")
    if which and (second := next(matches, None)):
        raise Usage(f"{which} starts the id of more than one dream, such as {first['id']} and {second['id']}.")
    return first


def _scope(everywhere: bool) -> str:
    return "workspace" if everywhere else "memory_store"


def _store_id(record: JsonObject) -> str:
    return str(next(each["memory_store_id"] for each in record["inputs"] if each["type"] == "memory_store"))


def _handle(record: JsonObject) -> str:
    return short_id(record["id"])


def _when(moment: str | None) -> str:
    return f"{moment[:16].replace('T', ' ')} UTC" if moment else "never"
