"""Replays a log. What was said and done stays as recorded, and each decision about the context is made anew."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corral.context.projection import on_request
from corral.domain.events import Event
from corral.domain.events.calls import Use
from corral.domain.events.context import Appended, Compacted, CompactionRequested, Masked, ThreadCompacted
from corral.domain.events.model import AgentMessage, ContextConfigured, ModelUsage, RequestEnd, RequestStart
from corral.domain.profile import Profile
from corral.replay.demand import Demand, Tally
from corral.replay.meter import Meter
from corral.replay.player import Player


@dataclass(frozen=True, slots=True)
class Score:
    meter: Meter
    every_use: Tally
    first_use: Tally


def replay(events: Iterable[Event], player: Player, *, profile: Profile, policy: str, budget: int) -> Score:
    """`policy` is the name of the player's policy. The system prompt and the tools are those of the recording."""
    demand, reply, in_request = Demand(), list[Event](), False
    for event in _undecided(events, {"profile": profile, "policy": policy, "budget": budget}):
        if in_request and isinstance(event, AgentMessage | Use):
            reply.append(event)  # It is held back, since neither its request nor a search may see it.
            continue
        if isinstance(event, RequestEnd) and not event.is_error:
            if sent := player.request():
                player.bill_reply(reply)
            demand.score(reply, player.sight.names if sent else set())
        if isinstance(event, RequestStart | RequestEnd):
            in_request = isinstance(event, RequestStart)
        if isinstance(event, CompactionRequested):
            if player.transcript.setup:
                player.meet(on_request(player.transcript, event))
            continue
        for each in (*reply, event):
            player.add(each)
            demand.learn(each)
        reply = []
    return Score(player.meter, demand.every_use, demand.first_use)


def _undecided(events: Iterable[Event], setup: dict[str, object]) -> Iterator[Event]:
    """The log without what its own policy and provider put there."""
    asked: dict[str, CompactionRequested] = {}
    for event in events:
        match event:
            case ContextConfigured():
                yield event.model_copy(update={"setup": event.setup.model_copy(update=setup)})
            case RequestEnd():
                ending = event.private.model_copy(update={"failure": None})
                yield event.model_copy(update={"model_usage": ModelUsage(), "private": ending})
            case CompactionRequested():
                asked[event.id] = event
            case Compacted(request_id=str(request_id)) if request_id in asked:
                yield asked[request_id]  # Here, and not where it was asked for, is the boundary between steps.
            case Masked() | Compacted() | ThreadCompacted() | Appended(key=None):
                pass
            case _:
                yield event
