"""Workspaces, and the API keys that open them. Only a key's digest is stored."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Row, select, update

from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.keys import ENVIRONMENT_KEY, Key, KeyParams, NewKey
from corral.store import spending
from corral.store.paging import Listing, Slice, by_age
from corral.store.tables import api_keys, workspaces
from corral.store.tx import Tx, owned

DEFAULT_WORKSPACE = "default"
PREFIX = "crl_"

_ONE = owned(api_keys, "id")
_TIMES = ("created_at", "expires_at", "revoked_at", "last_used_at")


def digest(key: str) -> str:
    """Keys are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def workspace_named(tx: Tx, name: str) -> str:
    """Returns its id, and makes the workspace if it is new."""
    tx.insert_new(workspaces, id=new_id("wrkspc"), name=name, created_at=clock.now())
    return inside(tx, name).workspace_id


def inside(tx: Tx, workspace_name: str) -> Tx:
    found = tx.run(select(workspaces.c.id).where(workspaces.c.name == workspace_name)).scalar()
    if found is None:
        raise NotFound(f"There is no workspace {workspace_name!r}.")
    return replace(tx, workspace_id=found)


def create(tx: Tx, workspace_name: str) -> str:
    """An admin's key, for a workspace that may be new."""
    return issue(replace(tx, workspace_id=workspace_named(tx, workspace_name)), KeyParams(role="admin")).key


def issue(tx: Tx, params: KeyParams) -> NewKey:
    key_id, key = new_id("apikey"), PREFIX + secrets.token_urlsafe(32)
    row = {"id": key_id, "digest": digest(key), "hint": f"{PREFIX}...{key[-4:]}", "created_at": clock.now()}
    tx.insert(api_keys, [row | _columns(dict(params))])
    return NewKey(**dict(get(tx, key_id)), key=key)


def exist(tx: Tx) -> bool:
    return tx.run(select(api_keys.c.id).where(owned(api_keys)).limit(1)).first() is not None


def find(tx: Tx, key_digest: str) -> tuple[str, Key] | None:
    """The key's workspace, and the key without what it has spent."""
    row = tx.run(select(api_keys).where(api_keys.c.digest == key_digest)).first()
    return (row.workspace_id, _parsed(row)) if row else None


def get(tx: Tx, key_id: str) -> Key:
    if key_id == ENVIRONMENT_KEY.id:
        return _with_spending(tx, ENVIRONMENT_KEY)
    if not (row := tx.run(select(api_keys).where(_ONE), the_id=key_id).first()):
        raise NotFound(f"There is no key {key_id[:100]!r}.")
    return _with_spending(tx, _parsed(row))


def page(tx: Tx, listing: Listing, *, include_revoked: bool) -> Slice[Key]:
    conditions = [] if include_revoked else [api_keys.c.revoked_at.is_(None)]
    return by_age(tx, api_keys, listing, *conditions).map(lambda row: _with_spending(tx, _parsed(row)))


def change(tx: Tx, key_id: str, params: KeyParams) -> Key:
    return _set(tx, key_id, _columns(params.model_dump(exclude_unset=True)))


def revoke(tx: Tx, key_id: str) -> Key:
    return _set(tx, key_id, {} if get(tx, key_id).revoked_at else {"revoked_at": clock.now()})


def note_use(tx: Tx, key_id: str) -> None:
    tx.run(update(api_keys).where(_ONE), the_id=key_id, last_used_at=clock.now())


def _set(tx: Tx, key_id: str, columns: Mapping[str, Any]) -> Key:
    if key_id == ENVIRONMENT_KEY.id:
        raise Invalid("This key comes from CORRAL_API_KEY. To replace it, change that variable and restart the server.")
    if columns:
        tx.run(update(api_keys).where(_ONE), the_id=key_id, **columns)
    return get(tx, key_id)


def _columns(fields: dict[str, Any]) -> dict[str, Any]:
    expiry: datetime | None = fields.get("expires_at")
    if expiry is None:
        return fields
    if clock.to_micros(expiry) <= clock.now():
        raise Invalid("expires_at: it must be in the future")
    if expiry.year >= datetime.max.year:
        raise Invalid("expires_at: it is too far off. Leave it out for a key that never expires")
    return fields | {"expires_at": clock.to_micros(expiry)}


def _parsed(row: Row[Any]) -> Key:
    fields = {name: value for name, value in row._asdict().items() if name in Key.model_fields and value is not None}
    times = {name: clock.to_datetime(fields[name]) for name in _TIMES if name in fields}
    expired = row.expires_at is not None and row.expires_at <= clock.now()
    return Key(**fields | times, status="revoked" if row.revoked_at else "expired" if expired else "active")


def _with_spending(tx: Tx, key: Key) -> Key:
    return key.model_copy(update={"spent_usd": spending.this_month(tx, key.id)})
