"""Workspaces, and the API keys that open them. Only a key's digest is stored."""

import hashlib
import secrets
from dataclasses import dataclass, replace

from sqlalchemy import select

from corral.domain import clock
from corral.domain.ids import new_id
from corral.store.tables import api_keys, workspaces
from corral.store.tx import Tx, owned

DEFAULT_WORKSPACE = "default"


@dataclass(frozen=True, slots=True)
class Key:
    id: str
    workspace_id: str


def digest(key: str) -> str:
    """Keys are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def workspace_named(tx: Tx, name: str) -> str:
    """Returns its id, and makes the workspace if it is new."""
    tx.insert_new(workspaces, id=new_id("wrkspc"), name=name, created_at=clock.now())
    return str(tx.run(select(workspaces.c.id).where(workspaces.c.name == name)).scalar_one())


def create(tx: Tx, workspace_name: str) -> str:
    key = f"crl_{secrets.token_urlsafe(32)}"
    inside = replace(tx, workspace_id=workspace_named(tx, workspace_name))
    inside.insert(api_keys, [{"id": new_id("apikey"), "digest": digest(key), "created_at": clock.now()}])
    return key


def exist(tx: Tx) -> bool:
    return tx.run(select(api_keys.c.id).where(owned(api_keys)).limit(1)).first() is not None


def find(tx: Tx, key_digest: str) -> Key | None:
    row = tx.run(select(api_keys.c.id, api_keys.c.workspace_id).where(api_keys.c.digest == key_digest)).first()
    return Key(row.id, row.workspace_id) if row else None
