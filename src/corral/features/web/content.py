"""Turns a download into what a model can take: text, an image or a PDF."""

import asyncio
import base64
import re
import sys
from contextlib import suppress
from pathlib import Path

from corral.domain import json
from corral.domain.blocks import Base64Source, DocumentBlock, ImageBlock
from corral.domain.errors import CorralError
from corral.features.web.download import Download

READERS = 4

_READER = Path(__file__).with_name("page_reader.py")
_PDF = "application/pdf"
# Servers often call these application/octet-stream, and call an error page image/png.
_SIGNATURES = {
    _PDF: re.compile(rb"%PDF-"),
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_HTML = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def media(page: Download) -> DocumentBlock | ImageBlock | None:
    kind = next((kind for kind, signature in _SIGNATURES.items() if signature.match(page.body)), None)
    if kind is None:
        return None
    source = Base64Source(media_type=kind, data=base64.b64encode(page.body).decode())
    return DocumentBlock(source=source, title=page.url[:200]) if kind == _PDF else ImageBlock(source=source)


def is_text(page: Download) -> bool:
    declared = page.media_type.startswith("text/") or page.media_type.endswith(("json", "xml"))
    return declared or not _CONTROL_BYTE.search(page.body[:4096])


class Readers:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(READERS)

    async def text(self, page: Download) -> str:
        html = page.media_type in _HTML if page.media_type else bool(_LOOKS_LIKE_HTML.match(page.body))
        about = json.dumps({"url": page.url, "content_type": page.content_type, "html": html})
        pipe, quiet = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        async with self._turns:
            reader = await asyncio.create_subprocess_exec(
                sys.executable, "-P", _READER, stdin=pipe, stdout=pipe, stderr=quiet
            )
            try:
                output, _ = await reader.communicate(about + b"\n" + page.body)
            finally:
                with suppress(ProcessLookupError):
                    reader.kill()
        if reader.returncode != 0:
            raise CorralError(f"The page at {page.url} is too complex to turn into text.")
        return output.decode()
