"""A route's way to the store: confined to the caller's workspace, and idempotent on request."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from corral.api.auth import ApiKey, Credential
from corral.api.core import Core
from corral.blobs.media import inline
from corral.domain.errors import Conflict, Invalid
from corral.store import Quick, Tx, idempotency, spending

LONGEST_IDEMPOTENCY_KEY = 255

T = TypeVar("T")
Answer = BaseModel | bytes


@dataclass(frozen=True, slots=True)
class Repeatable:
    """Digests of an `Idempotency-Key` and of the request that it came with."""

    key: str
    request: str

    @classmethod
    def of(cls, request: Request, body: bytes) -> Self | None:
        key = request.headers.get("idempotency-key")
        if request.method != "POST" or not key:
            return None
        if len(key) > LONGEST_IDEMPOTENCY_KEY:
            raise Invalid(f"Idempotency-Key: at most {LONGEST_IDEMPOTENCY_KEY} characters are allowed")
        target = b"%b?%b" % (request.scope["raw_path"], request.scope["query_string"])
        return cls(_digest(key.encode()), _digest(target.removesuffix(b"?") + b"\n" + body))


@dataclass(frozen=True, slots=True)
class Caller:
    core: Core
    credential: Credential
    repeatable: Repeatable | None
    extensions: bool
    """Whether the request has `?include=corral`."""

    @property
    def workspace_id(self) -> str:
        return self.credential.workspace_id

    @property
    def key_id(self) -> str:
        return self.credential.id

    @property
    def is_capped(self) -> bool:
        return isinstance(self.credential, ApiKey) and self.credential.is_capped

    async def require_funds(self) -> None:
        """For a route that calls a model itself."""
        if self.is_capped:
            await self.read(lambda tx: spending.require_funds(tx, self.key_id))

    async def read(self, fn: Callable[[Tx], T]) -> T:
        return await self.core.store.read(self.workspace_id, fn)

    async def show(self, fn: Callable[[Tx], Answer]) -> Response:
        return json_response(await self.read(lambda tx: _encoded(fn(tx))))

    async def commit(self, fn: Callable[[Tx], Answer]) -> Response:
        return json_response(await self.write(fn))

    async def write(self, fn: Callable[[Tx], Answer]) -> bytes:
        """The answer commits together with the effect, so a repeat gets either both or neither."""

        def once(tx: Tx) -> bytes:
            tx.key_id = self.key_id
            if (repeatable := self.repeatable) is None:
                return _encoded(fn(tx))
            # The request's digest is sealed too: in the open, it would confirm a guess at a secret in the request.
            purpose, digest = idempotency.purpose(self.workspace_id, repeatable.key), repeatable.request.encode()
            if kept := idempotency.claim(tx, repeatable.key):
                if not (earlier := self.core.sealer.open(kept, purpose)).startswith(digest):
                    raise Invalid("Idempotency-Key: this key was already used for a different request")
                return earlier.removeprefix(digest)
            answer = _encoded(fn(tx))
            idempotency.keep(tx, repeatable.key, self.core.sealer.seal(digest + answer, purpose))
            return answer

        return await self.core.store.write(self.workspace_id, Quick(once) if isinstance(fn, Quick) else once)

    async def repeated(self) -> Response | None:
        """The first answer, if this is a repeat. For a route that has costly work to do before it commits."""
        if not self.repeatable or not await self.read(partial(idempotency.kept, key_digest=self.repeatable.key)):
            return None

        def expired(tx: Tx) -> Answer:
            raise Conflict("Idempotency-Key: this key has just expired. Send the request again.")

        return await self.commit(expired)

    async def with_media(self, event: bytes) -> bytes:
        return await inline(self.core.blobs, self.workspace_id, event)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Who = Annotated[Caller, Depends(_caller)]


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def _encoded(answer: Answer) -> bytes:
    return answer if isinstance(answer, bytes) else answer.model_dump_json().encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
