"""A session's steps, live, and what a person can say to it."""

import asyncio
from typing import Any

from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp

from corral.console import story
from corral.console.pages.sessions import event_of, family_of, message, session_of
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

PAGE = 30
MOST_HITS = 50

pages = Pages("/sessions/{session_id}")


@pages.get()
async def timeline(visit: Visit, session_id: str) -> Response:
    if text := visit.query("search"):
        hits = await visit.api.get(f"/v1/sessions/{session_id}/search", query=text, limit=MOST_HITS)
        return await visit.page("sessions/search.html", session=await session_of(visit, session_id), hits=hits["data"])
    step = visit.number("step")
    window = {"first": max(0, step - 2)} if step is not None else {"around": visit.query("at")}
    values, family = await asyncio.gather(_steps(visit, session_id, **window), family_of(visit, session_id))
    if step is not None and step > values["page"]["total"]:
        raise Invalid(f"This session has no step {step}. Its last is {values['page']['total']}.")
    if not values["in_child"] and values["page"]["thread_id"] != values["threads"][0]["id"]:
        return RedirectResponse(visit.url(thread=values["page"]["thread_id"]), 303)
    draft = visit.query("draft") and await event_of(visit, session_id, visit.query("draft"))
    return await visit.page("sessions/timeline.html", **values, family=family, draft=draft)


@pages.get("/steps")
async def more_steps(visit: Visit, session_id: str) -> Response:
    """For the page's script: steps to put in place, with all else that changes as a session runs."""
    values = await _steps(visit, session_id, first=visit.number("first"), last=visit.number("last"))
    return await visit.part("sessions/update.html", **values)


@pages.get("/stream")
async def stream(visit: Visit, session_id: str) -> ASGIApp:
    path = f"threads/{thread_id}/stream" if (thread_id := visit.query("thread")) else "events/stream"
    query = {"include": "corral", "event_deltas[]": ["agent.message", "agent.thinking"]}
    return visit.api.relay(f"/v1/sessions/{session_id}/{path}", query)


@pages.get("/events/{event_id}")
async def raw_event(visit: Visit, session_id: str, event_id: str) -> ASGIApp:
    return visit.api.relay(f"/v1/sessions/{session_id}/events/{event_id}", {"include": "corral"})


@pages.get("/events/{event_id}/content/{index}")
async def media(visit: Visit, session_id: str, event_id: str, index: str) -> ASGIApp:
    return visit.api.download(f"/v1/sessions/{session_id}/events/{event_id}/content/{index}")


@pages.post("/message")
async def send_message(visit: Visit, session_id: str) -> Response:
    if not visit.text("message").strip():
        raise Invalid("The message is empty.")
    return await _send(visit, session_id, message(visit.text("message")))


@pages.post("/interrupt")
async def interrupt(visit: Visit, session_id: str) -> Response:
    return await _send(visit, session_id, {"type": "user.interrupt", "session_thread_id": visit.text("thread") or None})


@pages.post("/confirmation")
async def confirm(visit: Visit, session_id: str) -> Response:
    result = visit.text("result")
    reason = visit.text("reason").strip() if result == "deny" else ""
    answer = {"tool_use_id": visit.text("call"), "result": result, "deny_message": reason or None}
    return await _send(visit, session_id, {"type": "user.tool_confirmation", **answer})


@pages.post("/result")
async def answer_call(visit: Visit, session_id: str) -> Response:
    content = [{"type": "text", "text": text}] if (text := visit.text("text")) else []
    answer = {"custom_tool_use_id": visit.text("call"), "content": content, "is_error": bool(visit.text("failed"))}
    return await _send(visit, session_id, {"type": "user.custom_tool_result", **answer})


async def _send(visit: Visit, session_id: str, event: JsonObject) -> Response:
    await visit.api.post(f"/v1/sessions/{session_id}/events", {"events": [event]})
    return visit.go()


async def _steps(visit: Visit, session_id: str, **window: Any) -> JsonObject:
    path = f"/v1/sessions/{session_id}"
    wanted = {"thread_id": visit.query("thread"), "problems": visit.query("problems")}
    page = await visit.api.get(f"{path}/steps", limit=PAGE, **wanted, **window)
    # Read after the steps, so that the status is never older than they are.
    session, threads = await asyncio.gather(session_of(visit, session_id), visit.api.get(f"{path}/threads"))
    return {
        "session": session,
        "threads": threads["data"],
        "in_child": visit.query("thread") not in ("", threads["data"][0]["id"]),
        "page": page,
        "steps": story.tell(page),
    }
