"""Work on a data folder that needs no running server."""

import asyncio
import os
from contextlib import AsyncExitStack
from pathlib import Path

from corral.domain.errors import Misconfigured
from corral.settings import Settings
from corral.store import ANY_WORKSPACE, folder, keys, open_store
from corral.vault import rotation, sealing


def create_key(settings: Settings, *, data: Path, workspace: str = keys.DEFAULT_WORKSPACE) -> str:
    async def create() -> str:
        store = await open_store(folder.prepare(data), settings.database)
        try:
            return await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, workspace))
        finally:
            await store.close()

    return asyncio.run(create())


def rotate_sealing_key(settings: Settings, *, data: Path) -> rotation.Rotation:
    async def rotate() -> rotation.Rotation:
        async with AsyncExitStack() as stack:
            if not (in_variable := os.environ.get(sealing.VARIABLE)):
                if not (data / sealing.FILE).exists():
                    raise Misconfigured(f"{data} has no {sealing.FILE}, and {sealing.VARIABLE} is not set.")
                stack.enter_context(folder.locked(data, ways_on="Stop it first, with `corral down` or a signal."))
            store = await open_store(data, settings.database)
            stack.push_async_callback(store.close)
            if in_variable:
                return await rotation.rotate_variable(store, os.environ)
            return await rotation.rotate_file(store, data)

    return asyncio.run(rotate())
