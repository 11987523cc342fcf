"""API keys, and what they have spent."""

import asyncio
from datetime import UTC, date, datetime, timedelta

from starlette.responses import Response

from corral.console import chart
from corral.console.fields import Field
from corral.console.resources import Resource
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid

PERIODS = {"": "This month", "7": "7 days", "30": "30 days", "90": "90 days"}
GROUPS = {"key": "keys", "agent": "agents", "model": "", "session": "sessions"}
"""What spend can be grouped by, with where each group has its page."""

_ROLES = {
    "member": "Member: runs and changes everything but keys",
    "read_only": "Read-only: sees, and changes nothing",
    "admin": "Admin: manages keys too",
}

reports = Pages("/usage")


@reports.get()
async def usage(visit: Visit) -> Response:
    if (period := visit.query("days")) not in PERIODS:
        raise Invalid(f"days: must be one of {', '.join(filter(None, PERIODS))}.")
    today, group = datetime.now(UTC).date(), visit.query("by") or "key"
    first = today - timedelta(days=int(period) - 1) if period else today.replace(day=1)
    only = {"since": f"{first}T00:00:00Z", "key_id": visit.query("key")}
    daily, report = await asyncio.gather(*(visit.api.get("/v1/usage", by=by, **only) for by in ("day", group)))
    spent = {date.fromisoformat(row["id"]): row["cost_usd"] for row in daily["data"]}
    days = {day: spent.get(day, 0) for day in (first + timedelta(days) for days in range((today - first).days + 1))}
    drawing = chart.stacked([{"spend": cost} for cost in days.values()])
    return await visit.page("usage.html", report=report, days=days, chart=drawing, periods=PERIODS, groups=GROUPS)


KEYS = Resource(
    "/keys",
    "key",
    template="keys",
    symbol="keys",
    title="Keys",
    purpose="Give each person and program a key of its own, with a role and a monthly cap.",
    headings=("Role", "This month", "Last used"),
    verbs=("list", "show", "create", "edit"),
    actions={"revoke": "The key is revoked."},
    retired="revoked",
    name_of=lambda key: key["name"] or key["hint"],
    secret_key="key",
    fields=(
        Field("name", "Name", required=True, example="ci"),
        Field("role", "Role", "choice", options=_ROLES),
        Field("monthly_cap_usd", "Monthly cap, in US dollars", "usd"),
        Field("expires_at", "Expires", "date", hint="At the start of that day, in UTC."),
        Field("requests_per_minute", "Requests a minute", "number", advanced=True),
    ),
)

pages = [*reports, *KEYS.pages()]
