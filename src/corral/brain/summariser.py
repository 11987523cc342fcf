"""Asks the summary role for notes on part of a conversation. It never raises: a failure is part of its answer."""

import asyncio
from collections.abc import Container, Sequence

from corral.brain.consulting import Consultation
from corral.context import summaries
from corral.context.handoff import Summary
from corral.context.units import Unit, text_of
from corral.models import ModelError, Models

_ENDINGS = {"length": "it was cut off", "refusal": "the model refused"}


class _Unusable(Exception):
    pass


class Summariser:
    def __init__(self, models: Models, role: str | None) -> None:
        self._models, self._role = models, role

    async def summarise(
        self, units: Sequence[Unit], hidden: Container[str], room: int, instructions: str | None, *, own_model: str
    ) -> Summary:
        writer, notes, fault = Consultation(self._models, self._role or own_model, summaries.SYSTEM), None, None
        try:
            room, size = summaries.sizes(await self._models.profile(writer.model), room, instructions)
            for record in (records := await asyncio.to_thread(summaries.chunks, units, hidden, size)):
                reply = await writer.ask(summaries.prompt(record, notes, instructions, room))
                notes = summaries.without_invented_citations(text_of(reply.parts), records)
                if problem := summaries.fault_in(notes, room) or _ENDINGS.get(reply.stop):
                    raise _Unusable(problem)
        except (ModelError, _Unusable) as error:
            notes, fault = None, f"The summary by {writer.model} was not used: {error}"
        return Summary(notes, fault, writer.usage, writer.bill)
