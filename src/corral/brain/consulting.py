"""Questions to a model that belong to no thread's conversation, such as for a summary or a permission."""

import asyncio
from dataclasses import astuple, dataclass, field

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

    profile: Profile
    tokens: Tokens = field(default_factory=Tokens)

    def text(self, delta: str) -> None: ...

    def thinking(self) -> None: ...

    def usage(self, tokens: Tokens) -> None:
        self.tokens = tokens


class Consultation:
    """It keeps count of what it spends, also on requests that fail or are cancelled."""

    def __init__(self, models: Models, model: str, system: str) -> None:
        self._models, self.model, self._system = models, model, system
        self._meters: list[_Meter] = []

    @property
    def usage(self) -> ModelUsage:
        return ModelUsage.of(Tokens(*map(sum, zip(*(astuple(meter.tokens) for meter in self._meters), strict=True))))

    @property
    def bill(self) -> Bill:
        prices = [price for meter in self._meters if (price := cost(meter.profile, meter.tokens)) is not None]
        return Bill(notes=Receipt(model=self.model, cost_usd=sum(prices) if prices else None))

    async def ask(self, prompt: str, attempt: int = 1) -> Reply:
        """Raises `ModelError`."""
        profile = await self._models.profile(self.model)
        messages = [Message("user", (Text(prompt),))]
        request = ModelRequest(ModelConfig(id=profile.id), profile, self._system, (), messages, _no_media, "aside")
        self._meters.append(meter := _Meter(profile))
        try:
            reply = await self._models.ask(request, meter)
        except ModelError as error:
            if not error.retryable or attempt == ATTEMPTS:
                raise
            await asyncio.sleep(min(error.retry_after or attempt / 2, 10))
            return await self.ask(prompt, attempt + 1)
        meter.tokens = reply.tokens
        return reply


async def _no_media(digest: str) -> bytes:
    raise NotFound("This request is made of text alone.")
