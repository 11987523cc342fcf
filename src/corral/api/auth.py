"""Finds out who is calling, and what they may ask for."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, get_args

from starlette.datastructures import Headers
from starlette.requests import Request
from structlog.contextvars import bind_contextvars

from corral.api.rates import Rates
from corral.domain import clock
from corral.domain.errors import Forbidden, Unauthenticated, Unavailable
from corral.domain.resources.keys import ENVIRONMENT_KEY, REMEMBERED_SECONDS, Key, Role
from corral.store import ANY_WORKSPACE, Store, keys

USE_NOTED_EVERY = 60 * clock.SECOND

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_needed: dict[object, Role] = {}


def needs(role: Role) -> Callable[[Endpoint], Endpoint]:
    """Without this, a GET is open to read-only keys, and any other method to members."""

    def mark(endpoint: Endpoint) -> Endpoint:
        _needed[endpoint] = role
        return endpoint

    return mark


@dataclass(frozen=True, kw_only=True)
class Credential(ABC):
    """What a token stands for."""

    id: str
    workspace_id: str

    @abstractmethod
    async def permit(self, request: Request) -> None:
        """Raises `Forbidden` unless it may make this request, whose body has not been read."""


@dataclass(frozen=True, kw_only=True)
class ApiKey(Credential):
    digest: str = field(repr=False)
    role: Role
    requests_per_minute: int | None = None
    is_capped: bool = False

    async def permit(self, request: Request) -> None:
        needed = _needed.get(request.scope["endpoint"], "read_only" if request.method == "GET" else "member")
        if get_args(Role).index(self.role) < get_args(Role).index(needed):
            have = self.role.replace("_", "-")
            raise Forbidden(f"{request.method} {request.url.path[:200]} needs the {needed} role. This key is {have}.")


Identify = Callable[[str], Awaitable[Credential | None]]


class Keyring:
    def __init__(self, store: Store, fixed: Mapping[str, str], requests_per_minute: int | None = None) -> None:
        """`fixed` maps keys that are not in the database, such as CORRAL_API_KEY, to their workspaces."""
        self._store, self._usual_rate, self._rates = store, requests_per_minute, Rates()
        self._fixed = {
            (digest := keys.digest(key)): ApiKey(
                id=ENVIRONMENT_KEY.id, workspace_id=workspace_id, digest=digest, role="admin"
            )
            for key, workspace_id in fixed.items()
        }
        self._remembered: dict[str, tuple[ApiKey, float]] = {}
        self._lookups: dict[str, asyncio.Task[tuple[ApiKey, Key] | None]] = {}
        self._others: dict[str, Identify] = {}

    def accept(self, prefix: str, identify: Identify) -> None:
        """Lets a feature have tokens of its own. It is asked about each one that starts with `prefix`."""
        self._others[prefix] = identify

    def forget(self) -> None:
        """Makes a change to a key count at once."""
        self._remembered, self._lookups = {}, {}

    async def admit(self, request: Request) -> Credential:
        credential = await self.identify(request.headers)
        request.state.workspace_id = credential.workspace_id
        bind_contextvars(key_id=credential.id)
        if isinstance(credential, ApiKey) and (rate := credential.requests_per_minute or self._usual_rate):
            self._rates.count(credential.id, rate)
        await credential.permit(request)
        return credential

    async def identify(self, headers: Headers) -> Credential:
        """Older SDKs send `x-api-key`, and newer ones a bearer token."""
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        token = headers.get("x-api-key") or (bearer.strip() if scheme.lower() == "bearer" else "")
        if not token:
            raise Unauthenticated("Send an API key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
        identify = next((other for prefix, other in self._others.items() if token.startswith(prefix)), self._api_key)
        found = self._fixed.get(keys.digest(token)) or await identify(token)
        if found is None:
            raise Unauthenticated("The API key is not valid. `corral keys create` makes one.")
        if headers.get("anthropic-workspace-id", found.workspace_id) != found.workspace_id:
            raise Forbidden("anthropic-workspace-id: this key belongs to another workspace")
        return found

    def vouches_for(self, credential: Credential) -> bool:
        """A quick way to know that `identify` would give the same again. False says nothing."""
        return isinstance(credential, ApiKey) and self._known(credential.digest) == credential

    def _known(self, digest: str) -> ApiKey | None:
        key, until = self._remembered.get(digest, (None, 0))
        return key if time.monotonic() < until else self._fixed.get(digest)

    async def _api_key(self, token: str) -> ApiKey | None:
        """Callers share a lookup. Streams ask at each frame, so a read for each would bury a database that is slow."""
        digest, lookups = keys.digest(token), self._lookups
        if known := self._known(digest):
            return known
        if is_first := digest not in lookups:
            lookups[digest] = asyncio.create_task(self._look_up(digest))
            lookups[digest].add_done_callback(lambda _: lookups.pop(digest))
        if not (found := await asyncio.shield(lookups[digest])):
            return None
        credential, key = found
        if is_first:  # Not in the lookup: for as long as a write waits, newcomers would get an answer that is stale.
            await self._note_use(credential.workspace_id, key)
        return credential

    async def _look_up(self, digest: str) -> tuple[ApiKey, Key] | None:
        # If `forget` is called during the read, what was read goes into the dict that it has dropped.
        remembered, asked_at = self._remembered, time.monotonic()
        if not (found := await self._store.read(ANY_WORKSPACE, partial(keys.find, key_digest=digest))):
            return None
        workspace_id, key = found
        if ended := key.revoked_at or (key.status == "expired" and key.expires_at):
            fate = "was revoked" if key.revoked_at else "expired"
            raise Unauthenticated(f"The API key {fate} on {ended:%Y-%m-%d at %H:%M} UTC.", code=f"key_{key.status}")
        credential = ApiKey(
            id=key.id,
            workspace_id=workspace_id,
            digest=digest,
            role=key.role,
            requests_per_minute=key.requests_per_minute,
            is_capped=key.monthly_cap_usd is not None,
        )
        left = (clock.to_micros(key.expires_at) - clock.now()) / clock.SECOND if key.expires_at else REMEMBERED_SECONDS
        remembered[digest] = credential, asked_at + min(REMEMBERED_SECONDS, left)
        return credential, key

    async def _note_use(self, workspace_id: str, key: Key) -> None:
        if not key.last_used_at or clock.now() - clock.to_micros(key.last_used_at) > USE_NOTED_EVERY:
            with suppress(Unavailable):  # A full disk keeps nobody from reading.
                await self._store.write(workspace_id, partial(keys.note_use, key_id=key.id))
