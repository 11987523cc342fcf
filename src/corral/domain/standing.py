"""The status and spend of a thread or a session: a small fold of its events, kept beside the log."""

from collections.abc import Sequence
from typing import Self

from corral.domain.clock import SECOND
from corral.domain.events import Event
from corral.domain.events.calls import ToolResult
from corral.domain.events.model import Spending
from corral.domain.json import JsonObject
from corral.domain.resources.sessions import (
    PAUSES,
    CacheCreation,
    Money,
    Refusal,
    RequiresAction,
    ServerToolUse,
    Status,
    Stopped,
    StopReason,
    Usage,
)
from corral.domain.wire import Wire


def web_request(tool: str, cost_usd: float) -> JsonObject:
    """The memo with which a result is counted in `usage.server_tool_use`."""
    return {"web_request": {"counter": f"{tool}_requests", "cost_usd": cost_usd}}


class Standing(Wire):
    status: Status = "idle"
    stop_reason: StopReason | None = None
    """Why it last went idle."""
    stop_details: Refusal | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    web_fetch_requests: int = 0
    web_search_requests: int = 0
    cost_usd: float = 0
    unpriced: str | None = None
    """A model that was used and has no price, so that `cost_usd` is too low."""
    active_micros: int = 0
    active_since: int | None = None
    turn_start: tuple[int, int] | None = None
    """The sequence number and time of the event with which a session last left idle."""
    has_children: bool = False
    has_outcomes: bool = False
    """These two save most sessions a query."""

    @property
    def pause(self) -> str | None:
        """Why it is idle in the middle of a turn, if it is: for its client, or for money."""
        reason = self.stop_reason.type if self.status == "idle" and self.stop_reason else None
        return reason if reason in PAUSES else None

    def has_spent(self, budget_cents: int | None) -> bool:
        return budget_cents is not None and (self.cost_usd * 100 >= budget_cents or self.unpriced is not None)

    def charged(self, event: Event) -> Self:
        if isinstance(event, ToolResult) and (request := event.private.get("web_request")):
            count = {request["counter"]: getattr(self, request["counter"]) + 1}
            return self.model_copy(update=count | {"cost_usd": self.cost_usd + request["cost_usd"]})
        if not isinstance(event, Spending):
            return self
        used = event.model_usage
        totals = {
            "input_tokens": self.input_tokens + used.input_tokens,
            "output_tokens": self.output_tokens + used.output_tokens,
            "cache_read_tokens": self.cache_read_tokens + used.cache_read_input_tokens,
            "cache_write_tokens": self.cache_write_tokens + used.cache_creation_input_tokens,
            "cost_usd": self.cost_usd + (event.private.notes.cost_usd or 0),
        }
        if event.private.notes.cost_usd is None and (used.input_tokens or used.output_tokens):
            return self.model_copy(update=totals | {"unpriced": event.private.notes.model})
        return self.model_copy(update=totals)

    def moved(
        self, status: Status, at: int, stop_reason: StopReason | None = None, details: Refusal | None = None
    ) -> Self:
        changes = {
            "status": status,
            "stop_reason": stop_reason or self.stop_reason,
            "stop_details": details,
            "active_micros": self._active(at),
            "active_since": at if status == "running" else None,
        }
        return self.model_copy(update=changes)

    def usage(self, at: int) -> Usage:
        return Usage(
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cache_read_input_tokens=self.cache_read_tokens,
            cache_creation=CacheCreation(ephemeral_5m_input_tokens=self.cache_write_tokens),
            active_seconds=self._active(at) / SECOND,
            list_cost=Money(amount=str(round(self.cost_usd * 100))),
            server_tool_use=ServerToolUse(
                web_fetch_requests=self.web_fetch_requests, web_search_requests=self.web_search_requests
            ),
        )

    def _active(self, at: int) -> int:
        return self.active_micros + (0 if self.active_since is None else max(0, at - self.active_since))


def joint_stop(primary: Standing, children: Sequence[Standing]) -> StopReason:
    """Why a session is idle, given that all of its threads are."""
    pauses = [thread.stop_reason for thread in (primary, *children) if thread.pause and thread.stop_reason]
    if waiting := [call for pause in pauses if isinstance(pause, RequiresAction) for call in pause.event_ids]:
        return RequiresAction(event_ids=waiting)
    return next(iter(pauses), primary.stop_reason or Stopped(type="end_turn"))
