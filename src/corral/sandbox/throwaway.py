"""A sandbox that lives for one command."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import replace

from corral.sandbox import lifecycle
from corral.sandbox.backend import Backend, Spec
from corral.sandbox.errors import Lost
from corral.sandbox.protocol import Exit

_ORPHAN_SECONDS = 2


async def run(backend: Backend, spec: Spec, argv: Sequence[str], seconds: float) -> Exit:
    """Raises `CannotStart`. No placement records the sandbox, so it exits as soon as it loses its server."""
    # A start that was cut short could leave a process with nobody to end it.
    starting = asyncio.create_task(lifecycle.start(backend, replace(spec, orphan_seconds=_ORPHAN_SECONDS)))
    try:
        return await (await asyncio.shield(starting)).guest.execute(shlex.join(argv), seconds)
    except Lost as fate:
        return Exit(code=None, output=f"[The sandbox {fate}.]")
    finally:
        await (await starting).stop()
