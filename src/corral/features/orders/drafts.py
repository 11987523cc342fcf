"""A handoff, written down as an order that a person can edit and run later."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import ValidationError

from corral.domain.events import Event
from corral.domain.events.context import HandedOff, Pinned, StateUpdated, Words
from corral.domain.events.model import Spending
from corral.domain.resources.common import Id
from corral.domain.resources.orders import Order
from corral.domain.wire import Wire


class DraftParams(Wire):
    session_id: Id
    goal: Words
    before_event_id: Id | None = None


class Draft(Wire):
    order: Order
    summary_fault: str | None


class Drafted(Spending):
    """Charges the summary to the session that it is of."""

    type: Literal["corral.order_drafted"] = "corral.order_drafted"


def draft(handoff: Sequence[Event], earlier: Order | None) -> tuple[Draft, Drafted]:
    """The rules of the session's own order, if it had one, carry over."""
    briefing = next(event for event in handoff if isinstance(event, HandedOff))
    state = next(event.state for event in handoff if isinstance(event, StateUpdated))
    pins = [event.text for event in handoff if isinstance(event, Pinned)]
    paths = [source for source in state.sources if "://" not in source and _is_path(source)]
    sections = {
        "Current state": _current_state(briefing),
        "Decisions": _items([f"{each.text} ({each.status})" for each in state.decisions]),
        "Constraints": _items([*state.constraints, *pins]),
        "Known failures": _items(state.known_failures),
        "Other sources": _items([source for source in state.sources if source not in paths]),
    }
    body = [briefing.goal, *(f"## {heading}\n{text}" for heading, text in sections.items() if text)]
    fields = earlier.model_dump() if earlier else {"sources": [], "verify": []}
    fields["sources"] = list(dict.fromkeys([*fields["sources"], *paths]))[:200]
    fields["verify"] = fields["verify"] or [command for command in state.verification if command.strip()][:50]
    order = Order.model_validate(fields | {"objective": "\n\n".join(body)})
    bill = Drafted(model_usage=briefing.model_usage, private=briefing.private)
    return Draft(order=order, summary_fault=briefing.summary_fault), bill


def _current_state(briefing: HandedOff) -> str:
    """Without the briefing's frame and its promise of files and `recall`, which an order cannot keep."""
    inside = briefing.text.removesuffix(briefing.goal).rpartition("</handoff>")[0]
    uncited = re.sub(r"(?m) \[sevt_\w+\]$", "", inside.partition("\n\n")[2])
    return re.sub(r"(?m)^## ", "### ", uncited).strip()


def _items(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _is_path(source: str) -> bool:
    try:
        return bool(Order(objective=source, sources=[source]))
    except ValidationError:
        return False
