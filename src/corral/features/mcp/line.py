"""A thread's line to one server: it connects on need, reconnects, and holds requests to their deadlines."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from mcp import Client, ConnectionClosedError
from mcp.client import Transport
from mcp.client.session import MessageHandlerFnT
from mcp.shared.dispatcher import ProgressFnT

from corral.domain.errors import CorralError
from corral.domain.resources.environments import CloudConfig, Environment, Limited
from corral.domain.resources.tools import McpServer
from corral.domain.scope import Scope
from corral.features.mcp import http, stdio
from corral.features.mcp.connection import Connection
from corral.features.mcp.failures import Failure, diagnose
from corral.features.mcp.parts import Parts
from corral.features.mcp.scrubbing import Secrets, shorten
from corral.hands.grants import granted
from corral.net import Denied, addresses

T = TypeVar("T")

_LONGEST_REASON = 2000


class Line:
    def __init__(self, parts: Parts, scope: Scope, server: McpServer, notify: MessageHandlerFnT) -> None:
        self._parts, self._server, self._notify = parts, server, notify
        self._vaults = scope.workspace_id, scope.vault_ids
        self._connection: Connection | None = None
        self.secrets = Secrets(partial(parts.vaults.secrets, *self._vaults))
        self.environment = scope.environment

    @property
    def denial(self) -> Failure | None:
        if _allows(self.environment, self._server):
            return None
        hosts = "" if self._server.stdio_name else ", or add its host to networking.allowed_hosts"
        return Failure(f"is not allowed by the session's environment: set networking.allow_mcp_servers{hosts}")

    async def call(self, send: Callable[[Client, ProgressFnT], Awaitable[T]]) -> T:
        """Sends a request that may have an effect. Each report of progress renews its deadline, up to a ceiling."""
        settings, now = self._parts.settings, asyncio.get_running_loop().time
        ceiling, waiting, sent = now() + settings.max_call_seconds, True, False

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            if waiting and not deadline.expired():
                deadline.reschedule(min(now() + settings.call_seconds, ceiling))

        async def attempt(connection: Connection, client: Client) -> T:
            nonlocal sent
            sent = True
            return await send(client, progressed)

        try:
            async with asyncio.timeout(settings.call_seconds) as deadline:
                return await self._request(attempt, repeatable=False)
        except TimeoutError:
            limit = "max_call_seconds" if deadline.when() == ceiling else "call_seconds"
            reason = f"did not answer within {getattr(settings, limit):g} seconds (mcp.{limit})"
            raise Failure(reason, uncertain=sent) from None
        finally:
            waiting = False

    async def read(self, send: Callable[[Connection, Client], Awaitable[T]], seconds: float) -> T:
        """Sends requests that have no effect."""
        try:
            async with asyncio.timeout(seconds):
                return await self._request(send, repeatable=True)
        except TimeoutError:
            self.hang_up()
            raise Failure(f"did not answer within {seconds:g} seconds") from None

    async def learn_granted_secrets(self, scope: Scope) -> None:
        """Those that no vault holds, such as a repository's token. A list of tools does not wait for them."""
        try:
            grant = await granted(self._parts.grants, scope.workspace_id, scope.session_id)
        except CorralError as error:
            raise Failure(f"cannot be used while the session's secrets are unreadable: {error.message}") from None
        self.secrets.add(*grant.values())

    def explain(self, failure: Failure) -> str:
        reason = shorten(self.secrets.scrub(failure.reason), _LONGEST_REASON).rstrip(". ")
        return f"The MCP server {self._server.name!r} {reason}."

    def hang_up(self) -> None:
        if self._connection:
            self._connection.retire()
            self._connection = None

    async def _request(self, send: Callable[[Connection, Client], Awaitable[T]], *, repeatable: bool) -> T:
        try:
            await self.secrets.update()
        except CorralError as error:
            raise Failure(f"cannot be used while the vaults are unreadable: {error.message}") from None
        previous, connection = self._connection, self._connected()
        try:
            return await _attempt(connection, send)
        except Failure as failure:
            # Not every server says 404 to a session that it has forgotten, so an old connection is suspect.
            if not (failure.session_lost or (repeatable and connection is previous and failure.maybe_stale)):
                raise
        connection.retire()
        return await _attempt(self._connected(), send)

    def _connected(self) -> Connection:
        if denial := self.denial:
            raise denial
        if not (self._connection and self._connection.usable):
            self._connection = Connection(self._dial, self._notify)
            self._parts.track(self._connection.task)
        return self._connection

    def _dial(self, ended: Callable[[Failure], None]) -> Transport:
        if name := self._server.stdio_name:
            return stdio.transport(name, self._parts.settings, self.secrets, ended)
        return http.transport(self._server.url, self._parts.settings, self._parts.network, self._token)

    async def _token(self, rejected: str | None) -> str | None:
        if token := await self._parts.vaults.mcp_token(*self._vaults, self._server.url, rejected=rejected):
            self.secrets.add(token)
        return token


async def _attempt(connection: Connection, send: Callable[[Connection, Client], Awaitable[T]]) -> T:
    with connection.in_use():
        client = await connection.client()
        try:
            return await send(connection, client)
        except Exception as error:
            if isinstance(error, ConnectionClosedError) and connection.ending:
                raise Failure(connection.ending.reason, uncertain=True) from None
            raise diagnose(error) from None


def _allows(environment: Environment, server: McpServer) -> bool:
    networking = environment.config.networking if isinstance(environment.config, CloudConfig) else None
    if not isinstance(networking, Limited) or networking.allow_mcp_servers:
        return True
    try:
        return addresses.matches(addresses.canonical(urlsplit(server.url).hostname or ""), networking.allowed_hosts)
    except Denied:  # It has no host, or none that could be listed.
        return False
