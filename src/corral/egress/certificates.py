"""The proxy's certificates, made off the event loop and kept for a while."""

import asyncio
import ssl
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from corral.egress import clients

if TYPE_CHECKING:
    from corral.egress.authority import Authority

_MOST_HOSTS = 256


class Certificates:
    def __init__(self, folder: Path, trusted_ca: Sequence[Path]) -> None:
        self.public = folder / "public"
        """What sandboxes see. The authority's key is beside it, not in it."""
        self._folder, self._trusted_ca = folder, trusted_ca
        self._authority: Authority | None = None
        self._loading = asyncio.Lock()

    async def load(self) -> "Authority":
        async with self._loading:
            self._authority = self._authority or await asyncio.to_thread(self._load)
        return self._authority

    async def context_for(self, host: str) -> ssl.SSLContext:
        return await asyncio.to_thread(_context, await self.load(), host, date.today())

    def _load(self) -> "Authority":
        from corral.egress.authority import Authority

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        authority = Authority(self._folder / "authority.pem")
        clients.write_files(self.public, authority.pem, self._trusted_ca)
        return authority


@lru_cache(_MOST_HOSTS)
def _context(authority: "Authority", host: str, day: date) -> ssl.SSLContext:
    """The day is part of the key, so that no certificate is kept until it expires."""
    return authority.context_for(host)
