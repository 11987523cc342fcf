"""Finds the workspace that a request's key opens."""

import time
from collections.abc import Mapping
from functools import partial

from starlette.datastructures import Headers

from corral.domain.errors import Forbidden, Unauthenticated
from corral.store import ANY_WORKSPACE, Store, keys

REMEMBERED_SECONDS = 5


class Keyring:
    def __init__(self, store: Store, fixed: Mapping[str, str]) -> None:
        """`fixed` maps keys that are not in the database, such as CORRAL_API_KEY, to their workspaces."""
        self._store = store
        self._known = {keys.digest(key): (workspace_id, float("inf")) for key, workspace_id in fixed.items()}

    async def workspace(self, headers: Headers) -> str:
        """Older SDKs send `x-api-key`, and newer ones a bearer token."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = headers.get("x-api-key") or (token.strip() if scheme.lower() == "bearer" else "")
        if not key:
            raise Unauthenticated("Send an API key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
        workspace_id = await self._look_up(keys.digest(key))
        if headers.get("anthropic-workspace-id", workspace_id) != workspace_id:
            raise Forbidden("anthropic-workspace-id: this key belongs to another workspace")
        return workspace_id

    async def _look_up(self, digest: str) -> str:
        if (known := self._known.get(digest)) and time.monotonic() < known[1]:
            return known[0]
        workspace_id = await self._store.read(ANY_WORKSPACE, partial(keys.workspace_of, key_digest=digest))
        if workspace_id is None:
            raise Unauthenticated("The API key is not valid. `corral keys create` makes one.")
        self._known[digest] = workspace_id, time.monotonic() + REMEMBERED_SECONDS
        return workspace_id
