"""Asks the summary role for notes on part of a conversation. It never raises: a failure is part of its answer."""

import asyncio
from collections.abc import Container, Sequence
from dataclasses import astuple, dataclass, field

from corral.context import summaries
from corral.context.handoff import Summary
from corral.context.units import Unit, text_of
from corral.domain.errors import NotFound
from corral.domain.events.model import Bill, ModelUsage, Receipt
from corral.domain.messages import Message, Text, Tokens
from corral.domain.profile import Profile
from corral.domain.resources.agents import ModelConfig
from corral.models import ModelError, ModelRequest, Models, Reply, cost

ATTEMPTS = 3


@dataclass(slots=True)
class _Meter:
    """Follows one request, which nobody previews."""

    tokens: Tokens = field(default_factory=Tokens)

    def text(self, delta: str) -> None: ...

    def thinking(self) -> None: ...

    def usage(self, tokens: Tokens) -> None:
        self.tokens = tokens


class _Unusable(Exception):
    pass


class Summariser:
    def __init__(self, models: Models, role: str | None) -> None:
        self._models, self._role = models, role

    async def summarise(
        self, units: Sequence[Unit], hidden: Container[str], room: int, instructions: str | None, *, own_model: str
    ) -> Summary:
        model, notes, fault = self._role or own_model, None, None
        spent: list[tuple[Profile, Tokens]] = []
        try:
            profile = await self._models.profile(model)
            room, size = summaries.sizes(profile, room, instructions)
            for record in (records := await asyncio.to_thread(summaries.chunks, units, hidden, size)):
                reply = await self._ask(profile, summaries.prompt(record, notes, instructions, room), spent)
                notes = summaries.without_invented_citations(text_of(reply.parts), records)
                if problem := summaries.fault_in(notes, room) or _ENDINGS.get(reply.stop):
                    raise _Unusable(problem)
        except (ModelError, _Unusable) as error:
            notes, fault = None, f"The summary by {model} was not used: {error}"
        total = Tokens(*map(sum, zip(*(astuple(counts) for _, counts in spent), strict=True)))
        prices = [price for profile, counts in spent if (price := cost(profile, counts)) is not None]
        bill = Bill(notes=Receipt(model=model, cost_usd=sum(prices) if prices else None))
        return Summary(notes, fault, ModelUsage.of(total), bill)

    async def _ask(self, profile: Profile, prompt: str, spent: list[tuple[Profile, Tokens]], attempt: int = 1) -> Reply:
        messages, meter = [Message("user", (Text(prompt),))], _Meter()
        request = ModelRequest(
            ModelConfig(id=profile.id), profile, summaries.SYSTEM, (), messages, _no_media, "summary"
        )
        try:
            reply = await self._models.ask(request, meter)
        except ModelError as error:
            spent.append((profile, meter.tokens))
            if not error.retryable or attempt == ATTEMPTS:
                raise
            await asyncio.sleep(min(error.retry_after or attempt / 2, 10))
            return await self._ask(profile, prompt, spent, attempt + 1)
        spent.append((profile, reply.tokens))
        return reply


_ENDINGS = {"length": "it was cut off", "refusal": "the model refused"}


async def _no_media(digest: str) -> bytes:
    raise NotFound("A summary is made from text alone.")
