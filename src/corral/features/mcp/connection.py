"""One connection to a server, in either generation of the protocol."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import anyio
from mcp import Client, MCPError, types
from mcp.client import Transport
from mcp.client.session import MessageHandlerFnT
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from corral import __version__
from corral.features.mcp.catalogue import Sieve
from corral.features.mcp.failures import Failure, diagnose

Dial = Callable[[Callable[[Failure], None]], Transport]
"""Opens a transport, given a function for it to call if it ends by itself."""

_SUBSCRIBE_SECONDS = 1
_CLOSE_SECONDS = 5

# The SDK logs what servers send, unscrubbed. Every failure reaches us as an exception too.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Connection:
    """The SDK's client has to be entered and left by one task, so it gets a task of its own."""

    def __init__(self, dial: Dial, notify: MessageHandlerFnT) -> None:
        self.sieve = Sieve()
        self.ending: Failure | None = None
        self._retired, self._users = False, 0
        self._client: Client | None = None
        self._settled, self._done = asyncio.Event(), asyncio.Event()
        self._listener: asyncio.Task[None] | None = None
        self._watched: frozenset[str] = frozenset()
        self.task = asyncio.create_task(self._hold(dial, notify))

    @property
    def usable(self) -> bool:
        return not self._retired and not self.ending

    async def client(self) -> Client:
        await self._settled.wait()
        if not self._client:
            raise replace(self.ending, uncertain=False) if self.ending else Failure("was disconnected")
        return self._client

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Closes once the requests under way have ended: cutting them off would leave their outcomes unknown."""
        self._retired = True
        if self._users or self._done.is_set():
            return
        self._done.set()
        if self._client:
            asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self.task.cancel)
        else:
            self.task.cancel()

    async def subscribe(self, uris: Collection[str]) -> None:
        """Asks to hear of changes to the tools and to these resources. Nothing depends on the server's agreeing."""
        client = await self.client()
        tools, resources = client.server_capabilities.tools, client.server_capabilities.resources
        wanted = frozenset(uris if resources and resources.subscribe else ())
        with suppress(MCPError), anyio.move_on_after(_SUBSCRIBE_SECONDS):
            if client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                for uri in wanted - self._watched:
                    self._watched |= {uri}
                    request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
                    await client.session.send_request(request, types.EmptyResult)
            elif wanted or (tools and tools.list_changed):
                await self._listen(client, wanted)

    async def _listen(self, client: Client, uris: frozenset[str]) -> None:
        previous = self._listener
        if previous and not previous.done() and uris <= self._watched:
            return
        settled = asyncio.Event()
        self._listener, self._watched = asyncio.create_task(_drain(client, uris, settled)), uris
        try:
            await settled.wait()
        finally:
            if previous:
                previous.cancel()

    async def _hold(self, dial: Dial, notify: MessageHandlerFnT) -> None:
        try:
            async with Client(
                dial(self._end),
                client_info=types.Implementation(name="corral", version=__version__),
                message_handler=notify,
                middleware=[self.sieve],
                cache=None,
                # By then the call has had its effect, and the model can use a result that is off its schema.
                validate_tool_results=False,
            ) as self._client:
                self._settled.set()
                await self._done.wait()
        except Exception as error:
            self._end(diagnose(error))
        finally:
            self._client = None
            self._settled.set()
            if self._listener:
                self._listener.cancel()

    def _end(self, failure: Failure) -> None:
        self.ending = self.ending or failure
        self._done.set()


async def _drain(client: Client, uris: frozenset[str], settled: asyncio.Event) -> None:
    """Keeps a stream of notifications open. The SDK also hands each one to the message handler."""
    with suppress(Exception):  # The next listing opens another, and reports whatever is wrong with the server.
        async with client.listen(tools_list_changed=True, resource_subscriptions=sorted(uris)) as changes:
            settled.set()
            async for _ in changes:
                pass
    settled.set()
