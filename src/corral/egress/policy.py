"""One sandbox's grant as it stands now, and what follows from it for a host."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from corral.domain.errors import CorralError, Unavailable
from corral.egress.decision import Decision
from corral.egress.grant import Grant
from corral.egress.origin import Origin
from corral.egress.scrubber import Scrubber
from corral.net import Denied, Network
from corral.net.network import Route

FRESH_SECONDS = 1.0

_MOST_FORMER_VALUES = 32

_log = structlog.get_logger()


class Policy:
    def __init__(
        self, network: Network, read: Callable[[], Awaitable[Grant]], report: Callable[[Decision], None]
    ) -> None:
        self.network, self.report = network, report
        self.scrubber = Scrubber(())
        """Also of values that have been replaced, since a host may still repeat one."""
        self._read = read
        self._grant, self._former = Grant(), list[str]()
        self._good_until = 0.0
        self._expiries = 0
        self._reading = asyncio.Lock()

    def expire(self) -> None:
        self._good_until = 0
        self._expiries += 1

    async def grant(self) -> Grant:
        """Raises `Unavailable` if it cannot be read. An older one is never used in its place."""
        async with self._reading:
            if time.monotonic() >= self._good_until:
                expiries = self._expiries
                self._adopt(await self._read_or_explain())
                if expiries == self._expiries:
                    self._good_until = time.monotonic() + FRESH_SECONDS
        return self._grant

    async def route(self, grant: Grant, host: str) -> Route:
        """The grant comes first: even looking a name up would carry it out of the sandbox."""
        if not grant.allows(host):
            raise Denied("networking.allowed_hosts", f"{host} is not among the hosts that this sandbox may reach")
        return await self.network.route(host, listed=grant.lists(host))

    def still_allows(self, grant: Grant, route: Route) -> bool:
        return grant.lists(route.host) or (grant.unrestricted and not route.has_private)

    def inspects(self, grant: Grant, origin: Origin) -> bool:
        return (
            self.network.settings.inspect_all
            or any(secret.is_bound_to(origin.host) for secret in grant.secrets)
            or any(credential.origin[1] == origin.host for credential in grant.credentials)
        )

    async def _read_or_explain(self) -> Grant:
        try:
            return await self._read()
        except CorralError as error:
            cause = error.message
        except Exception:
            _log.exception("grant not read")
            cause = "See the server's log."
        raise Unavailable(f"The rules for this sandbox's network could not be read. {cause}")

    def _adopt(self, grant: Grant) -> None:
        old, new = self._grant.values(), grant.values()
        if old != new:
            self._former = [*self._former, *(old - new)][-_MOST_FORMER_VALUES:]
            self.scrubber.look_for([*new, *self._former])
        self._grant = grant
