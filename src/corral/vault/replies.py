"""Quotes what a server said to a request that carried secrets."""

from collections.abc import Iterable

import httpx2

from corral.domain.resources.vaults import HttpResponse
from corral.egress import Scrubber
from corral.net import Denied

TROUBLE = (httpx2.HTTPError, httpx2.InvalidURL, Denied, OSError, UnicodeError)
"""All the ways of getting no answer."""

_READ_BYTES = 256 << 10
_QUOTED_CHARACTERS = 4000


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
