"""Going back in a session, and starting another from it."""

import asyncio

from starlette.responses import Response

from corral.console.pages.sessions import event_of, session_of, title_from
from corral.console.visit import Pages, Visit
from corral.domain.amounts import count, dollars
from corral.domain.json import JsonObject

MOST_INTERRUPTS = 20

pages = Pages("/sessions/{session_id}")


@pages.post("/rewind")
async def rewind(visit: Visit, session_id: str) -> Response:
    path, event_id = f"/v1/sessions/{session_id}", visit.text("event")
    was_a_message = (await event_of(visit, session_id, event_id))["type"] == "user.message"
    await _stop(visit, path)
    rewound = await visit.api.post(f"{path}/rewind", {"before_event_id": event_id, "files": bool(visit.text("files"))})
    location = visit.url(f"/sessions/{session_id}", draft=event_id if was_a_message else None)
    return visit.go(location, f"Rewound. {_not_undone(rewound['not_undone'])}")


@pages.post("/fork")
async def fork(visit: Visit, session_id: str) -> Response:
    source = await session_of(visit, session_id)
    title = title_from(f"Fork of {source['title'] or 'an untitled session'}")
    made = await visit.api.post(f"/v1/sessions/{session_id}/fork", _branch(visit, source, title))
    return visit.go(visit.url(f"/sessions/{made['id']}"), "This is the fork. Send a message to go on from here.")


@pages.post("/handoff")
async def hand_off(visit: Visit, session_id: str) -> Response:
    goal = visit.text("goal")
    body = _branch(visit, await session_of(visit, session_id), title_from(goal)) | {"goal": goal}
    made = await visit.api.post(f"/v1/sessions/{session_id}/handoff", body)
    return visit.go(visit.url(f"/sessions/{made['id']}"), "This session has the briefing. Send a message to start it.")


async def _stop(visit: Visit, path: str) -> None:
    """An interrupt overtakes a queued message, which then starts another turn. So it may take several."""
    for _ in range(MOST_INTERRUPTS):
        if (await visit.api.get(path))["status"] not in ("running", "rescheduling"):
            return
        await visit.api.post(f"{path}/events", {"events": [{"type": "user.interrupt"}]})
        await asyncio.sleep(0.5)


def _branch(visit: Visit, source: JsonObject, title: str | None) -> JsonObject:
    body = {"before_event_id": visit.text("event") or None, "title": visit.text("title").strip() or title}
    agent, model = source["agent"], visit.text("model").strip()
    if model in ("", agent["model"]["id"]):
        return body
    kept = {name: agent.get(name) for name in ("id", "version", "system", "tools", "mcp_servers", "skills", "context")}
    return body | {"agent": kept | {"type": "agent_with_overrides", "model": model}}


def _not_undone(left: JsonObject) -> str:
    phrases = [
        left["cost_usd"] and f"{dollars(left['cost_usd'])} spent on models",
        left["calls"] and f"{count(len(left['calls']), 'call')} to {_some([call['tool'] for call in left['calls']])}",
        left["hosts"] and f"requests to {_some(left['hosts'])}",
        left["memories"] and f"writes to memory ({_some(left['memories'])})",
        left["files"] and f"files that could not be restored exactly ({_some(left['files'])})",
    ]
    return f"Not undone: {'; '.join(filter(None, phrases))}." if any(phrases) else ""


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(name[:50] for name in names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
