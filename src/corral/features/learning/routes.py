import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Query
from pydantic import Field

from corral.api.caller import Caller, Who
from corral.api.queries import CommonQuery
from corral.api.routing import router
from corral.features.learning import decisions, promoting, skill_drafts, suggesting
from corral.features.learning.drafter import Drafter
from corral.features.learning.promoting import Promotion, PromotionParams
from corral.features.learning.skill_drafts import SkillDraft, SkillDraftParams
from corral.features.learning.suggesting import Suggestions
from corral.operations.past import Past
from corral.store import sessions, spending
from corral.store.append import announce

routes = router("/v1", "Learning")


class SuggestionQuery(CommonQuery):
    last: Annotated[int, Field(ge=2, le=1000, description="How many of the latest sessions to read.")] = 200
    min_sessions: Annotated[int, Field(ge=2, le=1000, description="In how many a procedure has to recur.")] = 3


@routes.get("/skill_suggestions")
async def suggest_skills(who: Who, asked: Annotated[SuggestionQuery, Query()]) -> Suggestions:
    """The procedures that recur among sessions, with the events that show it."""
    return await suggesting.suggest(who.core, who.workspace_id, last=asked.last, least_sessions=asked.min_sessions)


@routes.post("/sessions/{session_id}/skill_draft")
async def draft_skill(who: Who, session_id: str, params: SkillDraftParams | None = None) -> SkillDraft:
    """The parts of a SKILL.md for the kind of task that the session did. Only its cost is saved."""
    material = await who.read(lambda tx: skill_drafts.gather(Past(tx, session_id)))
    material.rules = [each.phrase.text for each in (await _settlement(who, session_id)).holding]
    params = params or SkillDraftParams()
    async with _drafter(who, session_id, use_model=params.use_model) as drafter:
        return await skill_drafts.draft(material, params, drafter)


@routes.post("/sessions/{session_id}/promotion")
async def draft_promotion(who: Who, session_id: str, params: PromotionParams | None = None) -> Promotion:
    """The document with the session's settled decisions in it. Only its cost is saved."""
    settlement = await _settlement(who, session_id)
    params = params or PromotionParams()
    async with _drafter(who, session_id, use_model=params.use_model) as drafter:
        return await promoting.promotion(settlement, params, drafter)


async def _settlement(who: Caller, session_id: str) -> decisions.Settlement:
    record = await who.read(lambda tx: decisions.Record.of(Past(tx, session_id)))
    return await asyncio.to_thread(decisions.settle, record)


@asynccontextmanager
async def _drafter(who: Caller, session_id: str, *, use_model: bool) -> AsyncIterator[Drafter]:
    """What it spends is charged to the session."""
    session = await who.read(lambda tx: sessions.get(tx, session_id))
    if use_model:
        await who.read(lambda tx: spending.require_funds(tx, who.key_id, session.started_by))
    drafter = Drafter(who.core.models, who.core.models.roles.summary or session.setup.agent.model.id)
    try:
        yield drafter
    finally:
        if drafter.bills:
            await who.core.store.write(who.workspace_id, lambda tx: announce(tx, session_id, drafter.bills))
