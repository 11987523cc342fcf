"""Making, listing and deleting the keys with which workers reach an environment's queue."""

from typing import Annotated

from fastapi import Query, Response

from corral.api.caller import Who
from corral.api.queries import PageQuery, page_of
from corral.api.routing import router
from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.ids import new_id
from corral.domain.resources.common import Page
from corral.domain.resources.environments import Environment
from corral.features.workers import tokens
from corral.features.workers.access import require_self_hosted
from corral.features.workers.models import (
    EnvironmentKey,
    KeyCreate,
    KeyDeleted,
    KeyShown,
    key_of,
)
from corral.store import Tx, keys, records

key_routes = router("/v1/environments/{environment_id}/keys", "Environment keys")


@key_routes.post("", response_model=KeyShown)
async def create_environment_key(who: Who, environment_id: str, params: KeyCreate | None = None) -> Response:
    def create(tx: Tx) -> KeyShown:
        require_self_hosted(records.share(tx, Environment, environment_id))
        key_id, now = new_id("envkey"), clock.utcnow()
        secret = tokens.new(tokens.KEY, tx.workspace_id, key_of(environment_id, key_id))
        key = EnvironmentKey(
            id=key_id,
            environment_id=environment_id,
            name=params.name if params else None,
            digest=keys.digest(secret),
            created_at=now,
            updated_at=now,
        )
        return records.put(tx, key).shown(secret)

    return await who.commit(create)


@key_routes.get("", response_model=Page[KeyShown])
async def list_environment_keys(who: Who, environment_id: str, query: Annotated[PageQuery, Query()]) -> Response:
    def page(tx: Tx) -> Page[KeyShown]:
        require_self_hosted(records.get(tx, Environment, environment_id))
        found = records.page(tx, EnvironmentKey, query.listing(), parent_id=environment_id)
        return page_of(found.map(EnvironmentKey.shown))

    return await who.show(page)


@key_routes.delete("/{key_id}", response_model=KeyDeleted)
async def delete_environment_key(who: Who, environment_id: str, key_id: str) -> Response:
    """The work tokens that it was given end with it."""

    def delete(tx: Tx) -> KeyDeleted:
        if records.state(tx, EnvironmentKey.kind, key := key_of(environment_id, key_id)) == "missing":
            raise NotFound(f"Environment {environment_id[:100]!r} has no key {key_id[:100]!r}.")
        records.remove(tx, records.get(tx, EnvironmentKey, key))
        return KeyDeleted(id=key_id)

    return await who.commit(delete)
