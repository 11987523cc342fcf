"""The ledger: what each session has spent, by hour and model. It outlives the sessions.

A running session keeps a tab in its own row, which a step writes anyway. The tab is booked when the session stops
or the hour ends. Only under a cap is it booked at each step, since there other sessions have to know.
"""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, func, literal_column, select, update

from corral.domain import clock, json
from corral.domain.errors import CapReached
from corral.domain.events import Event
from corral.domain.events.calls import ToolResult
from corral.domain.events.model import Spending
from corral.domain.resources.keys import ENVIRONMENT_KEY, Grouping, UsageRow
from corral.store.paging import Period
from corral.store.tables import UNSETTLED, api_keys, sessions, spending
from corral.store.tx import Tx, owned

HOUR = 3600 * clock.SECOND
DAY = 24 * HOUR
MOST_ROWS = 1000

_AMOUNTS = [column.name for column in spending.c if column.name.endswith(("requests", "tokens", "usd"))]
_SESSION = owned(sessions, "id")
_OWNER = select(sessions.c.started_by, sessions.c.agent_id, sessions.c.setup).where(_SESSION)
_ADD = (
    update(spending)
    .where(owned(spending, "session_id", "hour", "model"))
    .values({name: spending.c[name] + bindparam(f"more_{name}") for name in _AMOUNTS})
)
_SINCE = select(func.sum(spending.c.cost_usd)).where(owned(spending, "key_id"), spending.c.hour >= bindparam("first"))
_CAP = select(api_keys.c.monthly_cap_usd).where(owned(api_keys, "id"))
_GROUPS: dict[Grouping, ColumnElement[Any]] = {
    "key": spending.c.key_id,
    "agent": spending.c.agent_id,
    "model": spending.c.model,
    "session": spending.c.session_id,
    "day": spending.c.hour - spending.c.hour % literal_column(str(DAY)),
}


class Tab:
    """What a session has spent and not yet booked. Whoever has one holds the session's lock."""

    def __init__(self, tx: Tx, session_id: str, stored: str | None) -> None:
        self._tx, self._session_id, self.stored = tx, session_id, stored

    def charge(self, event: Event, at: int) -> None:
        if not (price := _price(event)):
            return
        model, amounts = price
        hour = at - at % HOUR
        opened, lines = json.loads(self.stored or "[null, {}]")
        if opened != hour:
            self.book()
            lines.clear()
        lines[model] = Counter(lines.get(model)) + Counter(amounts)
        self.stored = json.text([hour, lines])

    def book(self) -> None:
        if not self.stored:
            return
        tx, (hour, lines) = self._tx, json.loads(self.stored)
        for model, line in lines.items():
            place = {"session_id": self._session_id, "hour": hour, "model": model}
            amounts = {name: line.get(name, 0) for name in _AMOUNTS}
            if not tx.run(_ADD, **_prefixed("the", place), **_prefixed("more", amounts)).rowcount:
                owner = tx.run(_OWNER, the_id=self._session_id).one()
                agent = {"agent_id": owner.agent_id, "agent_name": json.text(json.loads(owner.setup)["agent"]["name"])}
                tx.insert(spending, [place | amounts | agent | {"key_id": owner.started_by}])
        self.stored = None


def settle(tx: Tx) -> None:
    """Books the tabs of all running sessions."""
    with_tabs = select(sessions.c.id, sessions.c.tab).where(owned(sessions), sessions.c.tab.is_not(None))
    for session in tx.run(with_tabs.with_for_update()).all():
        Tab(tx, session.id, session.tab).book()
        tx.run(update(sessions).where(_SESSION), the_id=session.id, tab=None)


def month_start() -> int:
    return clock.to_micros(clock.to_datetime(clock.now()).replace(day=1, hour=0, minute=0, second=0, microsecond=0))


def this_month(tx: Tx, key_id: str) -> float:
    return tx.run(_SINCE, the_key_id=key_id, first=month_start()).scalar() or 0.0


def require_funds(tx: Tx, *key_ids: str | None) -> None:
    for key_id in {key_id for key_id in key_ids if key_id and key_id != ENVIRONMENT_KEY.id}:
        if (cap := tx.run(_CAP, the_id=key_id).scalar()) is not None and this_month(tx, key_id) >= cap:
            whose = "This key" if key_id == tx.key_id else f"The key that started this session, {key_id},"
            raise CapReached(
                f"{whose} has spent its monthly cap of ${cap:,.2f}. An admin can raise it with `corral keys update`.",
                code="spending_cap_reached",
            )


def unfinished_sessions(tx: Tx, key_id: str) -> list[str]:
    """Those of the key's that a cap may be holding up, or one of whose threads it may."""
    paused = sessions.c.standing.contains('"stop_reason":{"type":"budget_reached"')
    query = select(sessions.c.id).where(owned(sessions, "started_by"), UNSETTLED)
    return list(tx.run(query.where(paused | (sessions.c.status != "idle")), the_started_by=key_id).scalars())


def report(tx: Tx, by: Grouping, period: Period, **only: str) -> tuple[list[UsageRow], UsageRow]:
    """The dearest groups, or the days in order, and the total of all. `only` has values that columns must have."""
    sums = [func.coalesce(func.sum(spending.c[name]), 0).label(name) for name in _AMOUNTS]
    totals = select(func.count(spending.c.session_id.distinct()).label("sessions"), *sums)
    totals = totals.where(owned(spending, *only), *period.on(spending.c.hour))
    group = _GROUPS[by].label("id")
    order = (group,) if by == "day" else (func.sum(spending.c.cost_usd).desc(), group)
    groups = totals.add_columns(group, func.max(spending.c.agent_name).label("name")).group_by(group).order_by(*order)
    found = tx.run(groups.limit(MOST_ROWS), **_prefixed("the", only)).all()
    names = _key_names(tx) if by == "key" else {}
    rows = [UsageRow(**row._asdict() | _label(by, row, names)) for row in found]
    return rows, UsageRow(**tx.run(totals, **_prefixed("the", only)).one()._asdict())


def _label(by: Grouping, row: Row[Any], key_names: dict[str, str | None]) -> dict[str, str | None]:
    if by == "day":
        return {"id": clock.to_datetime(row.id).date().isoformat(), "name": None}
    return {"name": json.loads(row.name) if by in ("agent", "session") else key_names.get(row.id)}


def _key_names(tx: Tx) -> dict[str, str | None]:
    named = tx.run(select(api_keys.c.id, api_keys.c.name).where(owned(api_keys)))
    return {key.id: key.name for key in (*named, ENVIRONMENT_KEY)}


def _price(event: Event) -> tuple[str, dict[str, float]] | None:
    if isinstance(event, Spending):
        used, receipt = event.model_usage, event.private.notes
        tokens = {
            "input_tokens": used.input_tokens,
            "output_tokens": used.output_tokens,
            "cache_read_tokens": used.cache_read_input_tokens,
            "cache_write_tokens": used.cache_creation_input_tokens,
        }
        if receipt.model and any(tokens.values()):
            cost = {"unpriced_requests": 1} if receipt.cost_usd is None else {"cost_usd": receipt.cost_usd}
            return receipt.model, {"requests": 1, **tokens, **cost}
    elif isinstance(event, ToolResult) and (request := event.private.get("web_request")) and request["cost_usd"]:
        return request["counter"].removesuffix("_requests"), {"requests": 1, "cost_usd": request["cost_usd"]}
    return None


def _prefixed(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in values.items()}
