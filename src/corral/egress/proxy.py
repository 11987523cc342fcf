"""The proxy listens on a socket of its own for each sandbox, so a connection needs no password to say whose it is."""

import asyncio
import resource
import socket
from contextlib import suppress
from pathlib import Path, PurePosixPath

import structlog

from corral.domain.binds import Bind
from corral.domain.errors import Unavailable
from corral.egress import clients
from corral.egress.certificates import Certificates
from corral.egress.conversation import Conversation, refusal
from corral.egress.decision import Decision
from corral.egress.grant import Grant
from corral.egress.link import Link
from corral.egress.policy import FRESH_SECONDS, Policy
from corral.net import Denied, Network
from corral.net.sockets import short_address

_SOCKET = PurePosixPath(clients.SOCKET)
_BACKLOG = 1024

_log = structlog.get_logger()


class Proxy:
    """What the gateways of one server share."""

    def __init__(self, network: Network, folder: Path) -> None:
        self.network, self.folder = network, folder
        self.certificates = Certificates(folder, network.settings.trusted_ca)
        self.room = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        """For further connections. Each takes two descriptors, and the rest of the server keeps at least half."""

    async def prepare(self) -> None:
        """Does ahead of time what the first sandbox would wait for."""
        await self.certificates.load()

    async def open(self, folder: Path, policy: Policy) -> "Gateway":
        """`folder` is for the socket. A sandbox that has it mounted finds the next server's socket there too."""
        await self.prepare()
        return Gateway(self, folder, policy)


class Gateway:
    def __init__(self, proxy: Proxy, folder: Path, policy: Policy) -> None:
        self.binds = (Bind(folder, str(_SOCKET.parent)), Bind(proxy.certificates.public, clients.FILES))
        self._proxy, self._policy = proxy, policy
        self._open: dict[asyncio.Task[None], Conversation] = {}
        self._reviewing: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._listener = _listen(folder)
        self._resume()

    async def close(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener.fileno())
            self._listener.close()
        tasks = [*self._open, *filter(None, [self._reviewing])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _resume(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            link = self._listener.accept()[0]
        except BlockingIOError:
            return
        except OSError:  # Out of descriptors. Trying again at once would spin.
            self._loop.remove_reader(self._listener.fileno())
            self._loop.call_later(1, self._resume)
            return
        link.setblocking(False)
        if denied := self._crowding():
            self._policy.report(Decision("denied", "", 0, denied.message))
            with link, suppress(OSError):
                link.send(refusal(429, denied.message))
            return
        self._admit(Link(link))

    def _admit(self, link: Link) -> None:
        def served(task: asyncio.Task[None]) -> None:  # It runs even for a task that is cancelled before it starts.
            link.close()
            del self._open[task]
            self._proxy.room += 1

        conversation = Conversation(link, self._policy, self._proxy.certificates, self._proxy.folder)
        task = self._loop.create_task(self._serve(conversation))
        self._open[task] = conversation
        self._proxy.room -= 1
        task.add_done_callback(served)
        if not self._reviewing or self._reviewing.done():
            self._reviewing = self._loop.create_task(self._review())

    def _crowding(self) -> Denied | None:
        if len(self._open) >= (most := self._proxy.network.settings.max_connections):
            return Denied("egress.max_connections", f"This sandbox already has {most} connections open")
        if not self._proxy.room:
            return Denied("ulimit -n", "The server's sandboxes have as many connections open as it can hold")
        return None

    async def _serve(self, conversation: Conversation) -> None:
        try:
            await conversation.run()
        except Exception as error:
            # Its text could quote a request, secrets and all.
            _log.error("proxy connection failed", error=self._policy.scrubber.text(repr(error)))

    async def _review(self) -> None:
        """Ends connections to hosts that are no longer allowed. A tunnel would otherwise never be checked again."""
        while self._open:
            await asyncio.sleep(2 * FRESH_SECONDS)
            with suppress(Unavailable):
                if self._open:
                    self._end_disallowed(await self._policy.grant())

    def _end_disallowed(self, grant: Grant) -> None:
        for task, conversation in self._open.items():
            route, origin = conversation.route, conversation.origin
            if route and origin and not self._policy.still_allows(grant, route):
                denied = Denied("networking.allowed_hosts", f"{route.host} is no longer allowed")
                self._policy.report(Decision("denied", route.host, origin.port, denied.message))
                task.cancel()


def _listen(folder: Path) -> socket.socket:
    """Anyone may connect who can reach the folder. Its parent is the server's alone."""
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    (path := folder / _SOCKET.name).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    try:
        with short_address(path) as address:
            listener.bind(address)
        path.chmod(0o666)
        listener.listen(_BACKLOG)
        listener.setblocking(False)
    except OSError:
        listener.close()
        raise
    return listener
