"""The two ways to a workspace's keys: through a server's API, or in its data folder, which takes no key."""

from pathlib import Path
from typing import Protocol

from corral.cli import connection, places
from corral.cli.client import Client
from corral.cli.failure import Usage
from corral.domain.json import JsonObject
from corral.domain.resources.keys import Key, KeyParams, NewKey


class Keyholder(Protocol):
    def create(self, params: KeyParams) -> NewKey: ...
    def all(self) -> list[Key]: ...
    def update(self, key_id: str, params: KeyParams) -> Key: ...
    def revoke(self, key_id: str) -> Key: ...


def choose(data: Path | None, config: Path | None, workspace: str | None) -> Keyholder:
    if not (data or config or workspace) and (address := connection.remote()):
        return _Server(Client(address))
    from corral.cli.resources.folder_keys import FolderKeys  # Slow to import, since it opens the database.

    return FolderKeys(places.data_folder(data), places.config_file(config), workspace or "default")


def find(holder: Keyholder, wanted: str) -> Key:
    """By its id, its name, or the start of its id. A name means the key that has not been revoked, if one has not."""
    keys = holder.all()
    named = [key for key in keys if wanted in (key.id, key.name)]
    prefix = "apikey_" + wanted.removeprefix("apikey_")
    found = [key for key in named if not key.revoked_at] or named
    found = found or [key for key in keys if prefix != "apikey_" and key.id.startswith(prefix)]
    if not found:
        raise Usage("No key has that name or id. `corral keys ls` lists them.")
    if len(found) > 1:
        raise Usage(f"{len(found)} keys match. Give an id: {', '.join(key.id for key in found[:5])}.")
    return found[0]


class _Server:
    def __init__(self, client: Client) -> None:
        self._client = client

    def create(self, params: KeyParams) -> NewKey:
        return NewKey(**self._client.post("/v1/keys", _body(params)))

    def all(self) -> list[Key]:
        return [Key(**key) for key in self._client.each("/v1/keys", {"limit": 100, "include_revoked": True})]

    def update(self, key_id: str, params: KeyParams) -> Key:
        return Key(**self._client.post(f"/v1/keys/{key_id}", _body(params)))

    def revoke(self, key_id: str) -> Key:
        return Key(**self._client.post(f"/v1/keys/{key_id}/revoke", {}))


def _body(params: KeyParams) -> JsonObject:
    return params.model_dump(mode="json", exclude_unset=True)
