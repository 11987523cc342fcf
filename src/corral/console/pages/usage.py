"""What has been spent, by day and by key, agent, model or session."""

import asyncio
from datetime import UTC, date, datetime, timedelta

from starlette.responses import Response

from corral.console import chart
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid

PERIODS = {"": "This month", "7": "7 days", "30": "30 days", "90": "90 days"}
GROUPS = {"key": "keys", "agent": "agents", "model": "", "session": "sessions"}
"""What spend can be grouped by, with where each group has its page."""


pages = Pages("/usage")


@pages.get()
async def usage(visit: Visit) -> Response:
    if (period := visit.query("days")) not in PERIODS:
        raise Invalid(f"days: must be one of {', '.join(filter(None, PERIODS))}.")
    today, group = datetime.now(UTC).date(), visit.query("by") or "key"
    first = today - timedelta(days=int(period) - 1) if period else today.replace(day=1)
    only = {"since": f"{first}T00:00:00Z", "key_id": visit.query("key")}
    daily, report = await asyncio.gather(*(visit.api.get("/v1/usage", by=by, **only) for by in ("day", group)))
    spent = {date.fromisoformat(row["id"]): row["cost_usd"] for row in daily["data"]}
    every_day = (first + timedelta(days=offset) for offset in range((today - first).days + 1))
    days = {day: spent.get(day, 0) for day in every_day}
    drawing = chart.stacked([{"spend": cost} for cost in days.values()])
    return await visit.page("usage.html", report=report, days=days, chart=drawing, periods=PERIODS, groups=GROUPS)
