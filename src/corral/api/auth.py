"""Finds a request's key, and so the workspace that it opens."""

import time
from collections.abc import Mapping
from functools import partial

from starlette.datastructures import Headers

from corral.domain.errors import Forbidden, Unauthenticated
from corral.store import ANY_WORKSPACE, Store, keys

REMEMBERED_SECONDS = 5
FIXED_KEY_ID = "apikey_environment"


class Keyring:
    def __init__(self, store: Store, fixed: Mapping[str, str]) -> None:
        """`fixed` maps keys that are not in the database, such as CORRAL_API_KEY, to their workspaces."""
        self._store = store
        self._known = {
            keys.digest(key): (keys.Key(FIXED_KEY_ID, workspace_id), float("inf"))
            for key, workspace_id in fixed.items()
        }

    async def identify(self, headers: Headers) -> keys.Key:
        """Older SDKs send `x-api-key`, and newer ones a bearer token."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = headers.get("x-api-key") or (token.strip() if scheme.lower() == "bearer" else "")
        if not key:
            raise Unauthenticated("Send an API key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
        found = await self._look_up(keys.digest(key))
        if headers.get("anthropic-workspace-id", found.workspace_id) != found.workspace_id:
            raise Forbidden("anthropic-workspace-id: this key belongs to another workspace")
        return found

    async def _look_up(self, digest: str) -> keys.Key:
        if (known := self._known.get(digest)) and time.monotonic() < known[1]:
            return known[0]
        found = await self._store.read(ANY_WORKSPACE, partial(keys.find, key_digest=digest))
        if found is None:
            raise Unauthenticated("The API key is not valid. `corral keys create` makes one.")
        self._known[digest] = found, time.monotonic() + REMEMBERED_SECONDS
        return found
