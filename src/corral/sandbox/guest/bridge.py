"""Carries connections from a port on the sandbox's loopback to the egress proxy's socket. It decides nothing."""

import resource
import socket
from contextlib import suppress

from .loop import Callback, Loop

_PIECE = 1 << 17
_SPARE_DESCRIPTORS = 200
_AWAY = b"HTTP/1.1 503 Corral: The server is restarting, and the network with it\r\nContent-Length: 0\r\n\r\n"


class Bridge:
    def __init__(self, loop: Loop, port: int, path: str) -> None:
        self._loop, self._path = loop, path
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        # However many connections a command opens, the guest can still start the next one.
        self._room = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS) // 2
        loop.watch(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        with suppress(OSError), self._listener.accept()[0] as inner, socket.socket(socket.AF_UNIX) as outer:
            inner.setblocking(False)
            outer.setblocking(False)
            inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._room <= 0:
                return
            if outer.connect_ex(self._path):
                inner.send(_AWAY)
                return
            _Relay(self._loop, inner.dup(), outer.dup(), self._ended)
            self._room -= 1

    def _ended(self) -> None:
        self._room += 1


class _Flow:
    """One direction. It reads no more until it has written what it has."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._source, self._sink = source, sink
        self.pending = b""
        self.ended = False

    def step(self) -> None:
        if not self.pending and not self.ended:
            self._read()
        if self.pending:
            try:
                self.pending = self.pending[self._sink.send(self.pending) :]
            except BlockingIOError:
                pass
            except OSError:
                self.pending, self.ended = b"", True

    def _read(self) -> None:
        try:
            self.pending = self._source.recv(_PIECE)
        except BlockingIOError:
            return
        except OSError:
            pass
        if not self.pending:
            self.ended = True
            with suppress(OSError):
                self._sink.shutdown(socket.SHUT_WR)


class _Relay:
    def __init__(self, loop: Loop, inner: socket.socket, outer: socket.socket, ended: Callback) -> None:
        self._loop, self._ended = loop, ended
        self._outward, self._inward = _Flow(inner, outer), _Flow(outer, inner)
        self._ends = (inner, self._outward, self._inward), (outer, self._inward, self._outward)
        self._step()

    def _step(self) -> None:
        self._outward.step()
        self._inward.step()
        over = self._inward.ended  # The proxy never closes one direction alone.
        for end, leaving, arriving in self._ends:
            reading, writing = not (leaving.pending or leaving.ended), bool(arriving.pending)
            if (reading or writing) and not over:
                self._loop.watch(end.fileno(), self._step, reading=reading, writing=writing)
            else:
                self._loop.forget(end.fileno())
            if over:
                end.close()
        if over:
            self._ended()
