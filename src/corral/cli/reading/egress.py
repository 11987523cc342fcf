"""`corral log --egress`: what the proxy allowed and refused."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from corral.cli import output
from corral.domain.json import JsonObject


def show_decisions(events: Iterable[JsonObject], *, errors: bool, as_json: bool) -> None:
    shown = False
    for event in events:
        if event["type"] == "corral.egress" and (text := "\n".join(_lines(event, errors=errors))):
            output.answer(event, text, as_json=as_json)
            shown = True
    if not shown:
        output.note("The proxy refused nothing." if errors else "The session's sandbox has not used the network.")


def _lines(event: JsonObject, *, errors: bool) -> Iterator[str]:
    at = f"{datetime.fromisoformat(event['processed_at']).astimezone():%H:%M:%S}"
    for decision in event["decisions"]:
        if not errors or decision["verdict"] != "allowed":
            place = f"{decision['host']}:{decision['port']}" if decision["host"] else "-"
            times = f"{decision['count']} times" if decision["count"] > 1 else ""
            secrets = f"with {', '.join(decision['secrets'])}" if decision["secrets"] else ""
            yield "  ".join(filter(None, [at, decision["verdict"].ljust(7), place, times, secrets, decision["reason"]]))
    if event["omitted"]:
        yield f"{at}  and {event['omitted']} more, which were only counted"
