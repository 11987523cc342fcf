"""Listing, starting and managing sessions."""

import asyncio
import re

from starlette.responses import RedirectResponse, Response

from corral.console.fields import money
from corral.console.resources import names
from corral.console.visit import Pages, Visit
from corral.domain.errors import NotFound
from corral.domain.json import JsonObject

PAGE = 30

pages = Pages()


async def session_of(visit: Visit, session_id: str) -> JsonObject:
    session = await visit.api.get(f"/v1/sessions/{session_id}", include="corral")
    waiting = await visit.api.get("/v1/sessions", state="waiting", id_prefix=session_id)
    return session | {"waits": bool(waiting["data"])}


async def family_of(visit: Visit, session_id: str) -> list[JsonObject]:
    return list((await visit.api.get(f"/v1/sessions/{session_id}/family"))["data"])


async def event_of(visit: Visit, session_id: str, event_id: str) -> JsonObject:
    """The id is from a query or a form. Any other word might name the stream, which never ends."""
    if not re.fullmatch(r"\w+_\w+", event_id):
        raise NotFound(f"This session has no event {event_id[:80]!r}.")
    return await visit.api.get(f"/v1/sessions/{session_id}/events/{event_id}")


def message(text: str) -> JsonObject:
    return {"type": "user.message", "content": [{"type": "text", "text": text}]}


def title_from(task: str) -> str | None:
    line = " ".join(task[:1000].split())
    return (line if len(line) <= 80 else line[:79] + "…") or None


@pages.get()
async def home(visit: Visit) -> Response:
    return RedirectResponse(visit.url("/sessions"), 303)


@pages.get("/sessions")
async def list_sessions(visit: Visit) -> Response:
    state, page = visit.query("state"), visit.query("page")
    only = {
        "include": "corral",
        "search": visit.query("search"),
        "agent_id": visit.query("agent"),
        "started_by": visit.query("key"),
        "deployment_id": visit.query("schedule"),
    }
    wanted = {"statuses[]": "terminated", "include_archived": True} if state == "archived" else {"state": state}
    found, waiting, agents = await asyncio.gather(
        visit.api.get("/v1/sessions", **only, **wanted, limit=PAGE, page=page),
        visit.api.get("/v1/sessions", **only, state="waiting", limit=100),
        visit.api.all("/v1/agents"),
    )
    waiting_ids = {session["id"] for session in waiting["data"]}
    for session in (*found["data"], *waiting["data"]):
        session["waits"] = session["id"] in waiting_ids
    first = waiting["data"] if not (state or page) else []
    rest = [session for session in found["data"] if not (first and session["waits"])]
    return await visit.page("sessions/list.html", first=first, rest=rest, found=found, agents=agents)


@pages.get("/sessions/new")
async def new_session(visit: Visit) -> Response:
    kinds = ("agents", "environments", "vaults", "memory_stores")
    lists = {kind: await visit.api.all(f"/v1/{kind}") for kind in kinds if visit.api.serves(f"/v1/{kind}")}
    return await visit.page("sessions/new.html", lists=lists)


@pages.post("/sessions")
async def start_session(visit: Visit) -> Response:
    task = visit.text("message")
    body = {
        "agent": visit.text("agent"),
        "environment_id": visit.text("environment"),
        "title": visit.text("title").strip() or title_from(task),
        "vault_ids": visit.texts("vaults"),
        "resources": [{"type": "memory_store", "memory_store_id": each} for each in visit.texts("memory_stores")],
        "budget": _budget(visit),
        "initial_events": [_opening(task, visit.text("rubric"))] if task.strip() else [],
    }
    return visit.go(visit.url(f"/sessions/{(await visit.api.post('/v1/sessions', body))['id']}"))


@pages.get("/sessions/{session_id}/details")
async def details(visit: Visit, session_id: str) -> Response:
    session, family = await session_of(visit, session_id), await family_of(visit, session_id)
    kinds = ["environments", "vaults", "deployments", "memory_stores", *(["keys"] if visit.is_admin else [])]
    known = await names(visit, *kinds)
    return await visit.page("sessions/details.html", session=session, family=family, names=known)


@pages.post("/sessions/{session_id}/title")
async def rename(visit: Visit, session_id: str) -> Response:
    await visit.api.post(f"/v1/sessions/{session_id}", {"title": visit.text("title").strip() or None})
    return visit.back("Renamed.")


@pages.post("/sessions/{session_id}/budget")
async def set_budget(visit: Visit, session_id: str) -> Response:
    await visit.api.post(f"/v1/sessions/{session_id}", {"budget": (budget := _budget(visit))})
    return visit.back("The budget is changed." if budget else "The budget is removed.")


@pages.post("/sessions/{session_id}/archive")
async def archive(visit: Visit, session_id: str) -> Response:
    await visit.api.post(f"/v1/sessions/{session_id}/archive")
    return visit.back("Archived. Its log and files can still be read.")


@pages.post("/sessions/{session_id}/delete")
async def delete(visit: Visit, session_id: str) -> Response:
    await visit.api.delete(f"/v1/sessions/{session_id}")
    return visit.go(visit.url("/sessions"), "The session is deleted.")


def _opening(task: str, rubric: str) -> JsonObject:
    outcome = {"type": "user.define_outcome", "description": task, "rubric": {"type": "text", "content": rubric}}
    return outcome if rubric.strip() else message(task)


def _budget(visit: Visit) -> JsonObject | None:
    text = visit.text("budget").strip()
    return {"type": "limit", "max_list_cost": money("Budget", text)} if text else None
