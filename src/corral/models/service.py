"""The one object through which a brain reaches every model."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from corral.domain.errors import Invalid
from corral.domain.messages import Message, Thinking
from corral.domain.profile import Profile
from corral.domain.resources.agents import ModelConfig
from corral.models import embeddings, profiles, truncation
from corral.models.draft import Draft
from corral.models.exchange import ModelError, ModelRequest, Progress, Reply
from corral.models.local.embedder import LocalEmbedder
from corral.models.local.process import LocalModel, admit
from corral.models.lru import Lru
from corral.models.prompt import Prompts
from corral.models.protocols import chat, messages, responses
from corral.models.providers import Provider, find_providers
from corral.models.routing import Route, configured_route, default_model, find_route
from corral.models.settings import ModelSettings

if TYPE_CHECKING:
    from corral.models.connection import Connection

_ADAPTERS = {"anthropic": messages.ADAPTER, "openai": chat.ADAPTER, "openai-responses": responses.ADAPTER}
_STALE_THINKING = re.compile(r"answered 400: .*(signature|thinking.? block|encrypted.content|type 'reasoning')", re.I)
_CACHED_MODELS = 1000


class Models:
    def __init__(
        self, settings: ModelSettings, environ: Mapping[str, str], *, own_address: tuple[str, int] | None = None
    ) -> None:
        self._settings = settings
        self._providers = find_providers(settings, environ, own_address)
        self.default_model = default_model(settings, self._providers)
        self._routes = Lru[Route](_CACHED_MODELS)
        self._profiles = Lru[Profile](_CACHED_MODELS)
        self._connections: dict[Provider, Connection] = {}
        self._connecting = asyncio.Lock()
        self._local: dict[str, LocalModel] = {}
        self._prompts = Prompts()
        self.roles = settings.roles
        self._embedder: LocalEmbedder | None = None

    def check(self, config: ModelConfig) -> None:
        """Raises Invalid unless a provider serves this model with these options."""
        route = self._route(config.id)
        route.check(config, self._providers.get(route.provider))

    def provider_name(self, model_id: str) -> str:
        try:
            return self._route(model_id).provider
        except Invalid:
            return "unknown"

    async def warm(self) -> None:
        """Imports the SDK of the default model's provider. Another is imported when it is first needed."""
        with suppress(Invalid):
            provider = self._providers.get(self._route(self.default_model).provider) if self.default_model else None
            if provider and not provider.problem:
                await self._connect(provider)

    async def profile(self, model_id: str) -> Profile:
        if (profile := self._profiles.get(model_id)) is None:
            route, name, connection = await self._reach(model_id)
            profile = await profiles.resolve(route, name, connection)
            self._profiles.put(model_id, profile)
        return profile

    async def lacks_price(self, model_id: str) -> bool:
        """False also when that cannot be found out now. It never loads a local model."""
        route = self._route(model_id)
        with suppress(ModelError):
            return "price" not in route.shipped | route.configured and (await self.profile(model_id)).price is None
        return False

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        """Makes one attempt. Whether to make another is for the caller to say."""
        try:
            return await self._ask(request, progress)
        except ModelError as error:
            if error.kind == "too_long":  # The remedy is a larger window, which the next request should find.
                self._profiles.discard(request.config.id)
            stale = error.kind == "rejected" and _STALE_THINKING.search(error.message)
            if not stale or (bare := [_without_thinking(m) for m in request.messages]) == list(request.messages):
                raise
        # Signed thinking can stop being valid, as when the account changes. That must not end the session.
        return await self._ask(replace(request, messages=bare), progress)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text, from the model that has the embedding role."""
        assert self.roles.embedding, "callers ask first whether there is one"
        if (route := configured_route(self.roles.embedding, self._settings)) and route.provider == "local":
            self._embedder = self._embedder or LocalEmbedder(route.name)
            return await self._embedder.embed(texts)
        _, name, connection = await self._reach(self.roles.embedding)
        return await embeddings.embed(connection, name, texts)

    async def aclose(self) -> None:
        if self._embedder:
            self._embedder.close()
        for connection in self._connections.values():
            await connection.aclose()
        for model in self._local.values():
            await model.stop()

    async def _ask(self, request: ModelRequest, progress: Progress) -> Reply:
        route, name, connection = await self._reach(request.config.id)
        profile, protocol = request.profile, connection.provider.protocol
        prompt = await self._prompts.build(request, name, f"{protocol}:{route.provider}/{name}")
        if profile.truncates:
            await asyncio.to_thread(truncation.check_before, prompt)
        adapter, draft = _ADAPTERS[protocol], Draft(prompt, progress)
        await connection.stream(adapter.write(prompt), adapter.reader(draft), profile.silence_seconds)
        reply = draft.finish()
        if profile.truncates:
            truncation.check_after(profile, reply.tokens)
        return reply

    def _route(self, model_id: str) -> Route:
        if (route := self._routes.get(model_id)) is None:
            route = find_route(model_id, self._settings, self._providers)
            self._routes.put(model_id, route)
        return route

    async def _reach(self, model_id: str) -> tuple[Route, str, "Connection"]:
        """A model's route, its name at the provider, and the way there."""
        try:
            route = self._route(model_id)
        except Invalid as error:
            raise ModelError(error.message, "rejected") from None
        if route.provider != "local":
            return route, route.name, await self._connect(self._providers[route.provider])
        admit(route)
        model = self._local.get(route.name) or self._local.setdefault(route.name, LocalModel(route))
        provider, name = await model.running()
        return route, name, await self._connect(provider)

    async def _connect(self, provider: Provider) -> "Connection":
        if provider not in self._connections:
            async with self._connecting:
                if provider not in self._connections:
                    self._connections[provider] = await asyncio.to_thread(_connect, provider)
        return self._connections[provider]


def _connect(provider: Provider) -> "Connection":
    from corral.models.connection import Connection

    return Connection(provider)


def _without_thinking(message: Message) -> Message:
    return replace(message, parts=tuple(part for part in message.parts if not isinstance(part, Thinking)))
