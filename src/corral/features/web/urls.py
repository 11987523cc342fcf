"""What a URL from a model or a page means, and whether a tool's domain lists let it through. Nothing here does I/O."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from corral.domain.errors import Invalid
from corral.net import Denied, addresses

if TYPE_CHECKING:
    import httpx2

LONGEST_URL = 8192


def parse(text: str) -> httpx2.URL:
    """Without its fragment, which no server sees. `example.com/a` means https."""
    import httpx2  # The server's start does not wait for it. By now, a model request has loaded it.

    text = text.strip().partition("#")[0]
    try:
        url = httpx2.URL(text if "://" in text else f"https://{text}")
    except (httpx2.InvalidURL, ValueError):
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.raw_host or not 0 <= (url.port or 0) < 2**16:
        raise Invalid(f"{text[:200]!r} is not an http or https URL.")
    if url.userinfo:
        raise Invalid("A URL with a user name or a password is not fetched.")
    if len(text) > LONGEST_URL:
        raise Invalid(f"A URL may have at most {LONGEST_URL} characters.")
    return url


def host_of(url: httpx2.URL) -> str:
    return addresses.canonical(url.raw_host.decode())


@dataclass(frozen=True, slots=True)
class Domains:
    allowed: Sequence[str] | None = None
    blocked: Sequence[str] | None = None

    def refusal(self, url: httpx2.URL) -> Denied | None:
        host = host_of(url)
        if self.allowed and not any(_covers(entry, host, url.path) for entry in self.allowed):
            return Denied("allowed_domains", f"{host} is not one of {', '.join(self.allowed)}")
        if self.blocked and any(_covers(entry, host, url.path) for entry in self.blocked):
            return Denied("blocked_domains", f"{host} is blocked")
        return None

    def name(self, host: str) -> bool:
        return any(_covers(entry, host, "/") for entry in self.allowed or ())


def _covers(entry: str, host: str, path: str) -> bool:
    """An entry stands for its subdomains too, and its path, if it has one, for all that is below it."""
    domain, _, folder = entry.partition("/")
    inside = f"{posixpath.normpath(path).rstrip('/')}/".startswith(f"/{folder}".rstrip("/") + "/")
    return inside and addresses.matches(host, [domain, f"*.{domain}"])
