"""How a receipt looks."""

from collections.abc import Iterator
from datetime import datetime

from rich.text import Text

from corral.cli import units
from corral.cli.display import layout
from corral.cli.orders import ORDERS
from corral.cli.sessions import Session
from corral.cli.text import one_line, plain
from corral.domain.json import JsonObject

_STATUSES = {"budget": "out_of_budget", "time": "out_of_time", "interrupted": "interrupted"}
_MOST_FILES, _OUTPUT_LINES = 10, 15

Row = tuple[str, Text]


def of_turn(session: Session, began: datetime | None) -> JsonObject | None:
    """The session's order, if it ended in the turn that began then."""
    if not (began and (order_id := session.record.get("work_order_id"))):
        return None
    order = session.client.get(f"{ORDERS}/{order_id}")
    return order if order["receipt"] and datetime.fromisoformat(order["receipt"]["ended_at"]) >= began else None


def status_of(order: JsonObject) -> str:
    return _STATUSES.get(order["reason"]) or str(order["status"])


def lines(order: JsonObject) -> list[Text]:
    """Of an order that has ended."""
    rows = [[Text(f"  {label}", "dim"), text] for label, text in _rows(order, order["receipt"])]
    return [Text.assemble(("Receipt ", "bold"), (order["id"], "dim")), *layout.columns(rows)]


def _rows(order: JsonObject, receipt: JsonObject) -> Iterator[Row]:
    yield "status", Text(one_line(". ".join(filter(None, [order["status"], order["message"]])), 2000))
    agent = f"{receipt['agent_name']}, version {receipt['agent_version']}, on {receipt['model']}"
    yield "agent", Text(one_line(agent, 200))
    for name, value in receipt["inputs"].items():
        yield "input", Text(one_line(f"{name}={value}", 200))
    if receipt["sources"]:
        yield "sources", Text(one_line(", ".join(receipt["sources"]), 200))
    for label, checks in (("setup", receipt["setup"]), ("check", receipt["checks"])):
        for check in checks:
            yield from _command(label, check)
    if attempts := receipt["attempts"]:
        yield "attempts", Text(str(len(attempts)))
    if restored := dict.fromkeys(path for attempt in attempts for path in attempt["restored"]):
        yield "restored", Text(one_line(", ".join(restored), 200), "yellow")
    yield from _changes(receipt)
    spent = receipt["spent"]
    tokens = f"{spent['input_tokens']:,} tokens in, {spent['output_tokens']:,} out"
    yield "cost", Text(f"{units.dollars(spent['cost_usd'])}, {tokens}, {units.duration(receipt['seconds'])}")
    if receipt["checkpoint"]:
        yield "checkpoint", Text(receipt["checkpoint"])


def _command(label: str, check: JsonObject) -> Iterator[Row]:
    passed = check["exit_code"] == 0
    ending = "did not finish" if check["exit_code"] is None else f"exit {check['exit_code']}"
    mark = ("✓ ", "green") if passed else ("✗ ", "bold red")
    about = f"  {ending}, {units.duration(check['seconds'])}"
    yield label, Text.assemble(mark, one_line(check["command"], 100), (about, "dim"))
    for line in () if passed else plain(check["output"]).rstrip().splitlines()[-_OUTPUT_LINES:]:
        yield "", Text(f"  {line[:200]}", "dim")


def _changes(receipt: JsonObject) -> Iterator[Row]:
    if not receipt["diff"]:
        yield "diff", Text("no changes")
    for change in receipt["diff"][:_MOST_FILES]:
        starts = [line[:1] for line in (change["patch"] or "").split("\n")]
        size = f"+{starts.count('+')} -{starts.count('-')}" if change["patch"] else ""
        yield change["change"], Text.assemble(one_line(change["path"], 100), (f"  {size}", "dim"))
    if (more := receipt["files_changed"] - _MOST_FILES) > 0:
        yield "", Text(f"and {units.count(more, 'more file')}", "dim")
