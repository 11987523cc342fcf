"""`--dry-run`: the server assembles the order's first request in a session that is then deleted."""

import time
from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text

from corral.cli import output, units
from corral.cli.connection import connect
from corral.cli.display import layout
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.orders import ORDERS, running
from corral.cli.orders.file import OrderFile
from corral.cli.resources import memory
from corral.cli.text import one_line
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_POLL_SECONDS = 0.03


def show(file: OrderFile, typed: Launch, *, as_json: bool) -> None:
    runtime = _assemble(file, typed)
    if as_json:
        output.print_json(runtime)
        return
    console, view = layout.open_console(stderr=False), runtime["context"]
    rows = [[Text(label, "dim"), Text(one_line(value, 2000))] for label, value in _rules(runtime) if value]
    parts = [[Text(f"{part['tokens']:,}"), Text(_label(part))] for part in view["parts"]]
    total = [
        Text(f"{view['tokens']:,}", "bold"),
        Text(f"tokens in the first request, of a budget of {view['budget']:,}"),
    ]
    for line in (*layout.columns(rows), Text(), *layout.columns([*parts, total], right=(0,))):
        console.print(line, soft_wrap=True)
    output.note("This was a dry run: no model was called, and no command ran. `--json` has the text of every part.")


def _assemble(file: OrderFile, typed: Launch) -> JsonObject:
    """It is granted nothing, so it needs no trust, and it makes no memory store."""
    if typed.continues:
        raise Usage("--dry-run shows how a new session would start. For one that exists, see `corral context`.")
    running.require_files(file, typed)
    flags, client = file.launch(typed), connect(starts_work=True)
    stores = [name for name in flags.memory or () if memory.find(client, name)]
    session = running.start(
        file, replace(flags, name=None, allow=typed.allow, secrets=typed.secrets, memory=stores), dry_run=True
    )
    try:
        while (order := client.get(f"{ORDERS}/{session.record['work_order_id']}"))["status"] == "running":
            time.sleep(_POLL_SECONDS)
        if order["reason"] != "dry_run":
            errors = session.history(**{"types[]": "session.error", "order": "desc"})
            raise CorralError(next((event["error"]["message"] for event in errors), order["message"]))
        view = client.get(f"{session.path}/context")
    finally:
        running.discard(session.refreshed())
    agent = session.record["agent"]
    rules = file.order.model_dump(mode="json")
    rules["limits"]["usd"] = flags.budget or rules["limits"]["usd"]
    return rules | {
        "agent": {"name": agent["name"], "version": agent["version"], "model": session.model},
        "directory": None if flags.directory is None else str(flags.directory.resolve()),
        "tools": [part["name"] for part in view["parts"] if part["kind"] == "tool"],
        "network": flags.allow,
        "secrets": flags.secrets,
        "memory": flags.memory,
        "tokens": view["tokens"],
        "context": view,
    }


def _rules(runtime: JsonObject) -> Iterator[tuple[str, str]]:
    agent, limits = runtime["agent"], runtime["limits"]
    yield (
        "agent",
        f"{agent['name']}, version {agent['version']}, on {agent['model']}, policy {runtime['context']['policy']}",
    )
    yield "directory", runtime["directory"]
    yield from (("input", f"{name}={value}") for name, value in runtime["inputs"].items())
    yield from (("setup", command) for command in runtime["setup"])
    yield "tools", ", ".join(runtime["tools"]) or "none"
    yield "network", ", ".join([*runtime["network"], "package registries"])
    yield from ((key, ", ".join(runtime[key])) for key in ("secrets", "memory", "sources", "protect"))
    yield "scope", "anywhere" if runtime["scope"] is None else ", ".join(runtime["scope"]) or "no change is allowed"
    yield from (("verify", command) for command in runtime["verify"] or ["nothing, so it would end unverified"])
    amounts = [limits["usd"] and units.dollars(limits["usd"]), limits["time"] and units.duration(limits["time"])]
    yield "limits", ", ".join(filter(None, [*amounts, units.count(limits["attempts"], "attempt")]))
    yield "on_ask", runtime["on_ask"] or "wait"


def _label(part: JsonObject) -> str:
    kind = "objective" if part["kind"] == "pin" else part["kind"].replace("_", " ")
    return one_line(f"{kind} {(part['name'] or '').removeprefix('source:/workspace/')}", 100)
