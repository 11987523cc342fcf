"""What one thread knows of one server: its tools, its troubles, and the resources that have changed."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from mcp import Client, types
from mcp.client import IncomingMessage

from corral.domain.events import Event
from corral.domain.events.model import Notice
from corral.domain.events.session import McpProblem, Problem, RetryStatus, SessionError
from corral.domain.resources.tools import McpServer
from corral.domain.scope import Scope
from corral.features.mcp import catalogue
from corral.features.mcp.catalogue import Catalogue
from corral.features.mcp.connection import Connection
from corral.features.mcp.failures import Failure
from corral.features.mcp.line import Line
from corral.features.mcp.parts import Parts

MOST_WATCHED = 100
# A request starts over when its tools change. A server that announces a change after every list could stall it.
_SECONDS_BETWEEN_ANNOUNCED_LISTS = 1
_GOES_ON = RetryStatus(type="retrying")


class Link:
    def __init__(self, parts: Parts, scope: Scope, server: McpServer) -> None:
        self.server, self.settings = server, parts.settings
        self.line = Line(parts, scope, server, self._notified)
        self.catalogue: Catalogue | None = None
        self.trouble: McpProblem | None = None
        self._epoch, self._reported = -1, False
        self._reported_left_out: tuple[str, ...] = ()
        self._listing: asyncio.Task[None] | None = None
        self._due = self._announced = False
        self._wait_until = self._quiet_until = 0.0
        self._watched: list[str] = []
        self._updated: list[str] = []
        self._users = 0
        self._idle: asyncio.TimerHandle | None = None

    async def refresh(self, scope: Scope) -> None:
        """Lists the tools again if they may have changed. A late list goes on loading, for a later request."""
        with self._in_use():
            if scope.epoch != self._epoch:
                self._epoch, self._reported, self._due = scope.epoch, False, True
                self.line.environment = scope.environment
            if denial := self.line.denial:
                self.close()
                self.catalogue = None
                self._troubled(denial)
                return
            listing = self._current_listing()
            if listing and not listing.done() and (patience := self._wait_until - time.monotonic()) > 0:
                await asyncio.wait([listing], timeout=patience)
            if not self.catalogue and not self.trouble:
                self._troubled(Failure("is slow to start: its tools will be added once it has listed them"))

    def take_events(self) -> Iterator[Event]:
        if self.trouble and not self._reported:
            self._reported = True
            yield SessionError(error=self.trouble)
        left_out = self.catalogue.left_out if self.catalogue else ()
        if left_out and left_out != self._reported_left_out:
            self._reported_left_out = left_out
            named = ", ".join(left_out[:20]) + (f" and {len(left_out) - 20} more" if left_out[20:] else "")
            message = f"The MCP server {self.server.name!r} has tools that cannot be offered: {named}."
            yield SessionError(error=Problem(type="unknown_error", message=message, retry_status=_GOES_ON))
        if self._updated:
            uris, self._updated = ", ".join(self._updated), []
            yield Notice(
                text=f"These resources of the MCP server {self.server.name!r} changed since you read them: {uris}"
            )

    @contextmanager
    def calling(self) -> Iterator[None]:
        """A call may change the tools, and not every server says so."""
        try:
            with self._in_use():
                yield
        finally:
            self._due = True

    async def read_resource(self, uri: str, connection: Connection, client: Client) -> types.ReadResourceResult:
        """The thread is told of the next change to what it has read, once."""
        others = [each for each in self._watched if each != uri][1 - MOST_WATCHED :]
        self._watched, self._updated = [*others, uri], [each for each in self._updated if each != uri]
        try:
            await connection.subscribe(self._watched)
            return await client.read_resource(uri)
        except BaseException:
            self._watched = [each for each in self._watched if each != uri]
            raise

    def close(self) -> None:
        self._due = True
        if self._listing:
            self._listing.cancel()
        self.line.hang_up()

    def _current_listing(self) -> asyncio.Task[None] | None:
        announced = self._announced and time.monotonic() >= self._quiet_until
        if (self._due or announced) and (not self._listing or self._listing.done()):
            seconds = self.settings.list_seconds if self._listing else self.settings.first_list_seconds
            self._listing, self._wait_until = asyncio.create_task(self._list()), time.monotonic() + seconds
            self._quiet_until = 0 if self._due else self._wait_until
            self._due = False
        return self._listing

    async def _list(self) -> None:
        try:
            seconds = max(self.settings.first_list_seconds, self.settings.call_seconds)
            self.catalogue, self.trouble = await self.line.read(self._read_catalogue, seconds), None
        except Failure as failure:
            self._troubled(failure)
        finally:
            if self._quiet_until:
                self._quiet_until = time.monotonic() + _SECONDS_BETWEEN_ANNOUNCED_LISTS

    async def _read_catalogue(self, connection: Connection, client: Client) -> Catalogue:
        await connection.subscribe(self._watched)
        read = partial(catalogue.read, client, connection.sieve, self.line.secrets)
        self._announced = False
        found = await read()
        if not self._announced:
            return found
        self._announced = False
        return await read()

    def _troubled(self, failure: Failure) -> None:
        self.trouble = McpProblem(
            type="mcp_authentication_failed_error" if failure.unauthenticated else "mcp_connection_failed_error",
            mcp_server_name=self.server.name,
            message=self.line.explain(failure),
            retry_status=_GOES_ON,
        )

    async def _notified(self, message: IncomingMessage) -> None:
        match message:
            case types.ToolListChangedNotification():
                self._announced = True
            case types.ResourceUpdatedNotification(params=params):
                # A server may name a part of the resource that was subscribed to.
                changed = [uri for uri in self._watched if f"{params.uri}/".startswith(uri.rstrip("/") + "/")]
                self._watched = [uri for uri in self._watched if uri not in changed]
                self._updated += changed

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """The timer is also what keeps a link in memory between turns."""
        self._users += 1
        if self._idle:
            self._idle.cancel()
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._idle = asyncio.get_running_loop().call_later(self.settings.idle_seconds, self.close)
