"""Quotes what a server said to a request that carried secrets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from corral.domain.resources.vaults import HttpResponse
from corral.egress import Scrubber
from corral.net import Denied

if TYPE_CHECKING:
    import httpx2

_READ_BYTES = 256 << 10
_QUOTED_CHARACTERS = 4000


def trouble() -> tuple[type[Exception], ...]:
    """All the ways of getting no answer."""
    import httpx2  # Slow to import, so the server's start does not wait for it.

    return httpx2.HTTPError, httpx2.InvalidURL, Denied, OSError, UnicodeError


async def beginning(response: httpx2.Response) -> bytes:
    body = b""
    async for chunk in response.aiter_bytes():
        if len(body := body + chunk) >= _READ_BYTES:
            break
    return body[:_READ_BYTES]


def quoted(response: httpx2.Response, body: bytes, secrets: Iterable[str]) -> HttpResponse:
    scrubber = Scrubber(secrets)
    text = scrubber.text(body.decode(errors="replace"))  # Before the cut, which could leave half of a secret.
    return HttpResponse(
        status_code=response.status_code,
        content_type=scrubber.text(response.headers.get("content-type", "")),
        body=text[:_QUOTED_CHARACTERS],
        body_truncated=len(text) > _QUOTED_CHARACTERS,
    )
