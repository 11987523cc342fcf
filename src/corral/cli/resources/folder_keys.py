"""A workspace's keys, straight from the database. A server may be running on it meanwhile."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from corral import settings
from corral.cli.failure import Usage
from corral.domain.resources.keys import REMEMBERED_SECONDS, Key, KeyParams, NewKey
from corral.operations import caps
from corral.store import ANY_WORKSPACE, Tx, folder, keys, open_store
from corral.store.paging import Listing

T = TypeVar("T")

_ALL = Listing(limit=1_000_000)


class FolderKeys:
    def __init__(self, data: Path, config: Path | None, workspace: str) -> None:
        self._data, self._database, self._workspace = data, settings.load(config).database, workspace

    def create(self, params: KeyParams) -> NewKey:
        def issue(tx: Tx) -> NewKey:
            keys.workspace_named(tx, self._workspace)
            return keys.issue(keys.inside(tx, self._workspace), params)

        return self._write(issue)

    def all(self) -> list[Key]:
        if not (self._database or self._data.is_dir()):
            raise Usage(f"There is no data folder at {self._data}. Name the server's with --data.")
        return self._write(lambda tx: keys.page(keys.inside(tx, self._workspace), _ALL, include_revoked=True).items)

    def update(self, key_id: str, params: KeyParams) -> Key:
        return self._change(lambda tx: caps.update_key(tx, key_id, params))

    def revoke(self, key_id: str) -> Key:
        return self._change(lambda tx: keys.revoke(tx, key_id))

    def _change(self, change: Callable[[Tx], Key]) -> Key:
        """Returns once no server can remember the key as it was."""
        key = self._write(lambda tx: change(keys.inside(tx, self._workspace)))
        time.sleep(REMEMBERED_SECONDS)
        return key

    def _write(self, fn: Callable[[Tx], T]) -> T:
        async def write() -> T:
            store = await open_store(folder.prepare(self._data), self._database)
            try:
                return await store.write(ANY_WORKSPACE, fn)
            finally:
                await store.close()

        return asyncio.run(write())
