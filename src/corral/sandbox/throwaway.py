"""A sandbox that lives for a command or a few."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from corral.sandbox import lifecycle
from corral.sandbox.backend import Backend, Spec
from corral.sandbox.errors import Lost
from corral.sandbox.lifecycle import Sandbox
from corral.sandbox.protocol import Exit

_ORPHAN_SECONDS = 2


@asynccontextmanager
async def started(backend: Backend, spec: Spec) -> AsyncIterator[Sandbox]:
    """Raises `CannotStart`. No placement records the sandbox, so it exits as soon as it loses its server."""
    # A start that was cut short could leave a process with nobody to end it.
    starting = asyncio.create_task(lifecycle.start(backend, replace(spec, orphan_seconds=_ORPHAN_SECONDS)))
    try:
        yield await asyncio.shield(starting)
    finally:
        await (await starting).stop()


async def execute(sandbox: Sandbox, command: str, seconds: float) -> Exit:
    try:
        return await sandbox.guest.execute(command, seconds)
    except Lost as fate:
        return Exit(code=None, output=f"[The sandbox {fate}.]")


async def run(backend: Backend, spec: Spec, argv: Sequence[str], seconds: float) -> Exit:
    async with started(backend, spec) as sandbox:
        return await execute(sandbox, shlex.join(argv), seconds)
