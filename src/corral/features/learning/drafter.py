"""Asks a model for a draft that code then checks. It never raises: whoever asks has a draft of its own."""

import asyncio
from collections.abc import Callable
from typing import Literal, TypeVar

from corral.brain.consulting import Consultation
from corral.context import budget, tokens
from corral.context.units import text_of
from corral.domain.events.model import Spending
from corral.models import ModelError, Models

T = TypeVar("T")

PATIENCE_SECONDS = 75
"""A client is waiting for the response."""


class Rejected(Exception):
    """Says what is wrong with a draft."""


class Drafted(Spending):
    """Charges a draft to the session that it is of."""

    type: Literal["corral.drafted"] = "corral.drafted"


class Drafter:
    def __init__(self, models: Models, model: str) -> None:
        self.models, self.model = models, model
        self.author: str | None = None
        self.fault: str | None = None
        self.bills: list[Drafted] = []
        """Also for drafts that were not used."""

    async def draft(self, system: str, record: str, check: Callable[[str], T]) -> T | None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                answer = await self._ask(system, f"<record>\n{record}\n</record>")
            checked = await asyncio.to_thread(check, answer)
        except (ModelError, Rejected, TimeoutError) as error:
            self.fault = f"The draft by {self.model} was not used: {str(error) or 'it took too long'}"
            return None
        self.author = self.model
        return checked

    async def _ask(self, system: str, prompt: str) -> str:
        profile = await self.models.profile(self.model)
        if tokens.of_text(system + prompt) > budget.hard_limit(profile):
            raise Rejected("the session has more than its window holds")
        consultation = Consultation(self.models, self.model, system)
        try:
            reply = await consultation.ask(prompt)
        finally:
            self.bills.append(Drafted(model_usage=consultation.usage, private=consultation.bill))
        if reply.stop in ("length", "refusal"):
            raise Rejected("the model did not finish it")
        return text_of(reply.parts)
