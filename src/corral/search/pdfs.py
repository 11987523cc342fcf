"""The pages of a PDF, as text and as pictures. One that is damaged, locked or too complex has none."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

from corral.domain import json

_PROGRAM = Path(__file__).with_name("pdf_pages.py")
_SECONDS = 60


async def texts(pdf: bytes, most_characters: int) -> list[str]:
    return await _run(pdf, "text", most_characters)


async def jpeg(pdf: bytes, page: int) -> str | None:
    """In base64. Pages count from 1."""
    return next(iter(await _run(pdf, "image", page)), None)


async def _run(pdf: bytes, wanted: str, number: int) -> list[str]:
    pipe, quiet = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    keyless = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "HOME"))}
    reader = await asyncio.create_subprocess_exec(
        sys.executable, "-P", _PROGRAM, wanted, str(number), stdin=pipe, stdout=pipe, stderr=quiet, env=keyless
    )
    try:
        output, _ = await asyncio.wait_for(reader.communicate(pdf), _SECONDS)
    except TimeoutError:
        return []
    finally:
        with suppress(ProcessLookupError):
            reader.kill()
    return list(json.parse(output)) if reader.returncode == 0 else []
