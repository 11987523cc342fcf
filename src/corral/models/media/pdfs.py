"""Passes a PDF on to a model that takes it, and gives any other model its text."""

import asyncio
import base64
import sys
from contextlib import suppress
from pathlib import Path

from corral.domain import json
from corral.domain.profile import Profile
from corral.models.media.attachment import PDF, Attachment, Unusable

MOST_PAGES = 100
_MOST_BYTES = 10 << 20
_TOKENS_PER_PAGE = 2500
_READER = Path(__file__).with_name("pdf_reader.py")


async def fit_pdf(data: bytes, profile: Profile) -> Attachment | str:
    """As a file it may take half of the window, and as text about a quarter."""
    affordable = min(MOST_PAGES, profile.context_window // 2 // _TOKENS_PER_PAGE)
    pages = affordable if profile.pdfs and len(data) <= _MOST_BYTES else 0
    pipe, quiet = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    arguments = (str(_READER), str(pages), str(profile.context_window))
    reader = await asyncio.create_subprocess_exec(
        sys.executable, "-P", *arguments, stdin=pipe, stdout=pipe, stderr=quiet
    )
    try:
        output, _ = await reader.communicate(data)
    finally:
        with suppress(ProcessLookupError):
            reader.kill()
    if reader.returncode != 0:
        raise Unusable("it is a PDF that is damaged, needs a password or is too complex to read")
    found = json.parse(output)
    if "text" not in found:
        return Attachment(PDF, base64.b64encode(data).decode(), found["pages"])
    if not found["text"].strip():
        raise Unusable("it is a PDF without text, and cannot be shown to this model as a file")
    return str(found["text"])
