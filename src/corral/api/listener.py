"""Serves the application on a socket until the process is told to stop."""

import asyncio
import resource
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn

from corral.api.app import Api
from corral.api.stream import CLOSING
from corral.domain.errors import Misconfigured
from corral.store.hub import Hub

GRACE_SECONDS = 3
OPEN_FILES = 65_536


def bind(host: str, port: int) -> socket.socket:
    _allow_open_files()
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise Misconfigured(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None


def _allow_open_files() -> None:
    """Each stream takes one. A shell allows 1,024, or 256 on macOS, until a program asks for more."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if most == resource.RLIM_INFINITY else min(most, OPEN_FILES)
    if 0 <= allowed < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Listener(uvicorn.Server):
    def __init__(self, api: Api, hub: Hub, drain: Callable[[], Awaitable[None]] | None = None) -> None:
        config = uvicorn.Config(
            api,
            interface="asgi3",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than clients and proxies keep a connection, so that they close it first.
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._api, self._hub, self._drain = api, hub, drain

    def stop(self) -> None:
        self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own version raises the signal again afterwards, which would cut our shutdown short."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._api.start_draining()
        if self._drain:
            await self._drain()
        self._hub.publish(CLOSING, None)
        await super().shutdown(sockets)
