import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from corral.api.caller import Who
from corral.api.queries import CommonQuery
from corral.api.routing import router
from corral.brain.policies import policy_named
from corral.context.budget import working_budget
from corral.context.policies import Policy
from corral.domain.errors import Invalid
from corral.domain.profile import Profile
from corral.domain.resources.agents import ContextConfig, ModelConfig
from corral.features.replay.report import Replay
from corral.features.replay.scratch import scratch_search
from corral.models import ModelError
from corral.replay import Player, replay
from corral.store import Tx, log, sessions, threads
from corral.store.lineage import stretches
from corral.store.log import Entry

MOST_EVENTS, MOST_CHARACTERS = 20_000, 20_000_000
_EVENTS_IN_A_READ = 200


class ReplayQuery(CommonQuery):
    """What is left out is as the session would have it now."""

    model: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    policy: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    budget_tokens: Annotated[int, Field(ge=1000, lt=2**31)] | None = None


def replay_routes() -> APIRouter:
    routes = router("/v1/sessions/{session_id}/replay", "Context")
    one_at_a_time = asyncio.Lock()  # A replay is all computation, and shares the interpreter with running sessions.

    @routes.get("")
    async def replay_session(who: Who, session_id: str, asked: Annotated[ReplayQuery, Query()]) -> Replay:
        """What the session's requests would have held and cost. No model is called, and nothing is logged."""
        agent = (await who.read(partial(sessions.get, session_id=session_id))).setup.agent
        model, own = ModelConfig(id=asked.model or agent.model.id), agent.context or ContextConfig()
        who.core.models.check(model)
        try:
            profile = await who.core.models.profile(model.id)
        except ModelError as error:
            raise Invalid(f"model: the profile of {model.id} is not known. {error.message}") from error
        name = asked.policy or own.policy or profile.context_policy
        policy = await policy_named(name)
        budget = working_budget(profile, ContextConfig(budget_tokens=asked.budget_tokens or own.budget_tokens))
        async with one_at_a_time:
            entries = await who.read(partial(_history, session_id=session_id))
            return await asyncio.to_thread(_played, entries, profile, name, policy, budget)

    return routes


def _history(tx: Tx, session_id: str) -> list[Entry]:
    """The primary thread's, without what was rewound."""
    thread = threads.get(tx, session_id, sessions.get(tx, session_id).primary_thread_id)
    entries, size = list[Entry](), 0
    for stretch in stretches(thread.rewinds, thread.last_seq):
        for start in range(0, len(stretch), _EVENTS_IN_A_READ):
            batch = log.history(tx, session_id, thread.id, stretch[start : start + _EVENTS_IN_A_READ])
            entries += batch
            size += sum(len(entry.body) for entry in batch)
            if len(entries) > MOST_EVENTS or size > MOST_CHARACTERS:
                raise Invalid(
                    f"Session {session_id} is too long to replay: the limit is {MOST_EVENTS:,} events and "
                    f"{MOST_CHARACTERS:,} characters. Fork it at an earlier point, and replay the fork."
                )
    return entries


def _played(entries: Sequence[Entry], profile: Profile, name: str, policy: Policy | None, budget: int) -> Replay:
    with scratch_search() as find:
        score = replay(map(Entry.event, entries), Player(policy, find), profile=profile, policy=name, budget=budget)
    return Replay.of(score, profile, name, budget)
