"""One GET, within limits on size, time and redirects."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from corral import __version__
from corral.domain.errors import CorralError, TooLarge
from corral.features.web import urls
from corral.net import Network, Unreachable

if TYPE_CHECKING:
    import httpx2

LARGEST_BYTES = 10 << 20
MOST_REDIRECTS = 10
SECONDS = 30

USER_AGENT = f"corral/{__version__}"
_HEADERS = {"user-agent": USER_AGENT, "accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


@dataclass(frozen=True, slots=True)
class Download:
    url: str
    """Where the redirects ended."""
    status: int
    content_type: str
    body: bytes

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()


async def download(network: Network, url: httpx2.URL, domains: urls.Domains, listed: Callable[[str], bool]) -> Download:
    """`listed` says of a host whether it may be on one of the operator's private ranges."""
    async with patiently(urls.host_of(url)), network.client(listed=listed, headers=_HEADERS, timeout=None) as client:
        for _ in range(MOST_REDIRECTS + 1):
            if denied := domains.refusal(url):
                raise denied
            async with client.stream("GET", url) as response:
                if response.next_request is None:
                    content_type = response.headers.get("content-type", "")
                    return Download(str(url), response.status_code, content_type, await body_of(response))
                url = urls.parse(str(response.next_request.url))
    raise CorralError(f"The URL redirects more than {MOST_REDIRECTS} times.")


@asynccontextmanager
async def patiently(whom: str) -> AsyncIterator[None]:
    """One deadline for the whole exchange, since a server can drip bytes for ever."""
    import httpx2

    try:
        async with asyncio.timeout(SECONDS):
            yield
    except TimeoutError:
        raise Unreachable(f"The request to {whom} took more than {SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise Unreachable(f"The request to {whom} failed: {str(error)[:300] or 'the connection broke'}") from None


async def body_of(response: httpx2.Response) -> bytes:
    """The limit is on what the body unpacks to."""
    too_large = TooLarge(f"The response is larger than the limit of {LARGEST_BYTES >> 20} MiB.")
    if int(response.headers.get("content-length", "0")[:20]) > LARGEST_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST_BYTES:
            raise too_large
    return bytes(body)
