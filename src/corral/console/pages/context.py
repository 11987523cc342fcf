"""What the model saw at any step, and the ways to change what it sees next."""

import asyncio
from collections import Counter

from starlette.responses import Response

from corral.console import chart, story
from corral.console.pages.sessions import family_of, session_of
from corral.console.visit import Pages, Visit
from corral.domain.errors import NotFound
from corral.domain.json import JsonObject

MOST_BARS = 160

KINDS = {
    "instructions": ("system_prompt",),
    "tools": ("tool",),
    "messages": ("message", "system", "pin"),
    "summaries": (),
    "replies": ("thinking", "reply", "call"),
    "results": ("result", "late_result"),
}
"""The chart's kinds, with the kinds of part that each stands for. All others are summaries and notes."""
_KIND_OF = {part: kind for kind, parts in KINDS.items() for part in parts}

pages = Pages("/sessions/{session_id}")


async def chosen_step(visit: Visit, session_id: str) -> tuple[story.Step | None, int]:
    """The step that the page's address names, if any, and how many there are."""
    number = visit.number("step")
    wanted = {"thread_id": visit.query("thread"), "first": number or None}
    page = await visit.api.get(f"/v1/sessions/{session_id}/steps", limit=1, **wanted)
    if not number:
        return None, page["total"]
    if not (steps := story.tell(page)):
        raise NotFound(f"This session has no step {number}. Its last is {page['total']}.")
    return steps[0], page["total"]


@pages.get("/context")
async def inspect(visit: Visit, session_id: str) -> Response:
    path, (step, total) = f"/v1/sessions/{session_id}", await chosen_step(visit, session_id)
    session, family, view, pins, exclusions = await asyncio.gather(
        session_of(visit, session_id),
        family_of(visit, session_id),
        visit.api.get(f"{path}/context", at=step and step.opener["id"], thread_id=visit.query("thread")),
        visit.api.get(f"{path}/pins"),
        visit.api.get(f"{path}/exclusions"),
    )
    sizes = Counter(dict.fromkeys(KINDS, 0))
    for part in view["parts"]:
        part["group"] = _KIND_OF.get(part["kind"], "summaries")
        sizes[part["group"]] += part["tokens"]
    return await visit.page(
        "sessions/context.html",
        session=session,
        family=family,
        step=step,
        total=total,
        view=view,
        sizes=sizes,
        goal=None if step else await visit.api.get(f"{path}/state", thread_id=visit.query("thread")),
        pins=pins["data"],
        exclusions=exclusions["data"],
    )


@pages.get("/chart")
async def draw(visit: Visit, session_id: str) -> Response:
    """Apart from its page, because the first drawing of a long session reads its whole log."""
    stretch = {"thread_id": visit.query("thread"), "first": visit.number("first"), "last": visit.number("last")}
    history = await visit.api.get(f"/v1/sessions/{session_id}/context/history", limit=MOST_BARS, **stretch)
    points = history["data"]
    drawing = chart.stacked([point["tokens"] for point in points], points[-1]["budget"] if points else 0)
    return await visit.part(
        "sessions/chart.html", session_id=session_id, points=points, chart=drawing, kinds=KINDS, total=history["total"]
    )


@pages.post("/pins")
async def pin(visit: Visit, session_id: str) -> Response:
    body = {"text": visit.text("text"), "supersedes": visit.text("event") or None}
    return _applied(visit, session_id, await visit.api.post(f"/v1/sessions/{session_id}/pins", body), "Pinned.")


@pages.post("/exclusions")
async def exclude(visit: Visit, session_id: str) -> Response:
    event = await visit.api.post(f"/v1/sessions/{session_id}/exclusions", {"event_ids": visit.texts("event")})
    return _applied(visit, session_id, event, "Excluded from the model's view. It is still in the log.")


@pages.post("/pins/{event_id}/lift")
async def lift_pin(visit: Visit, session_id: str, event_id: str) -> Response:
    event = await visit.api.delete(f"/v1/sessions/{session_id}/pins/{event_id}")
    return _applied(visit, session_id, event, "The pin is lifted.")


@pages.post("/exclusions/{event_id}/lift")
async def lift_exclusion(visit: Visit, session_id: str, event_id: str) -> Response:
    event = await visit.api.delete(f"/v1/sessions/{session_id}/exclusions/{event_id}")
    return _applied(visit, session_id, event, "The exclusion is lifted.")


@pages.post("/compact")
async def compact(visit: Visit, session_id: str) -> Response:
    body = {"instructions": visit.text("instructions").strip() or None}
    event = await visit.api.post(f"/v1/sessions/{session_id}/compact", body)
    return _applied(visit, session_id, event, "Compacted." if event.get("through") else "There was nothing to compact.")


def _applied(visit: Visit, session_id: str, event: JsonObject, notice: str) -> Response:
    queued = "Queued. It takes effect before the model's next request."
    return visit.go(visit.url(f"/sessions/{session_id}/context"), notice if event["processed_at"] else queued)
