"""The events of a session's log: one frozen class for each kind."""

from corral.domain.events import calls, checkpoints, context, inputs, model, outcomes, session, threads
from corral.domain.events.base import Event, Opaque
from corral.domain.json import JsonObject

__all__ = ["KINDS", "Event", "Opaque", "parse"]

KINDS: dict[str, type[Event]] = {
    kind.model_fields["type"].default: kind
    for module in (calls, checkpoints, context, inputs, model, outcomes, session, threads)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Event) and not kind.model_fields["type"].is_required()
}


def parse(fields: JsonObject) -> Event:
    return KINDS.get(fields["type"], Opaque).model_validate(fields)
