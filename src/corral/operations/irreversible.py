"""What a rewind cannot take back."""

from pydantic import Field

from corral.domain import json
from corral.domain.events.calls import Use
from corral.domain.events.model import Spending
from corral.domain.resources.memories import SessionActor
from corral.domain.wire import Wire
from corral.operations import resources
from corral.store import Tx, log, memories

MOST_LISTED = 100

_SPENDING = ("span.model_request_end", "corral.context_compacted", "corral.call_judged")
_CALLS = ("agent.mcp_tool_use", "agent.custom_tool_use", "agent.tool_use")


class OutsideCall(Wire):
    event_id: str
    tool: str


class Irreversible(Wire):
    cost_usd: float
    calls: list[OutsideCall] = Field(description="Calls that went to MCP servers, the web or the client.")
    hosts: list[str] = Field(description="Hosts that the sandbox reached.")
    files: list[str] = Field(description="Paths that cannot be restored exactly.")
    memories: list[str] = Field(description="Files that the session wrote to memory stores.")


def since(tx: Tx, session_id: str, seq: int, files: list[str]) -> Irreversible:
    cost, calls, hosts = 0.0, [], set()
    for entry in log.of_types(tx, session_id, (*_SPENDING, *_CALLS, "corral.egress"), after=seq - 1):
        if entry.type == "corral.egress":
            hosts |= {each["host"] for each in json.loads(entry.body)["decisions"] if each["verdict"] == "allowed"}
        elif isinstance(event := entry.event(), Spending):
            cost += event.private.notes.cost_usd or 0
        elif isinstance(event, Use) and _went_outside(event):
            calls.append(OutsideCall(event_id=event.id, tool=event.private.tool))
    return Irreversible(
        cost_usd=cost,
        calls=calls[:MOST_LISTED],
        hosts=sorted(hosts)[:MOST_LISTED],
        files=files[:MOST_LISTED],
        memories=_memories(tx, session_id, seq)[:MOST_LISTED],
    )


def _went_outside(call: Use) -> bool:
    return call.private.conduct.lane != "sandbox" and call.evaluated_permission != "deny"


def _memories(tx: Tx, session_id: str, seq: int) -> list[str]:
    (first,), actor = log.after(tx, session_id, seq - 1, 1), SessionActor(session_id=session_id)
    return [
        store.mount_path + path
        for store in resources.memory_stores(tx, session_id)
        for path in memories.paths_written(tx, store.memory_store_id, actor, first.at or 0)
    ]
