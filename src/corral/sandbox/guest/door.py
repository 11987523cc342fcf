"""What a guest in a container does for itself, which bubblewrap does for any other."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .config import DOOR, KEY_BYTES, Door
from .loop import Loop

_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _INSTRUCTION_BYTES = 22, 2, 8
_MOST_WAITING = 16


def settle(door: Door) -> None:
    import ctypes

    os.environ.clear()  # An engine may add variables of its own, such as its proxy's address.
    os.environ.update(door["environment"])
    program = bytes.fromhex(door["filter"])

    class Program(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))

    rules = Program(len(program) // _INSTRUCTION_BYTES, program)
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.byref(rules), 0, 0):
        sys.exit(f"The system call filter was refused: {os.strerror(ctypes.get_errno())}")


class Keeper:
    """Hands on the descriptor of each connection that begins with the key."""

    def __init__(self, loop: Loop, lock: str, admit: Callable[[int], None]) -> None:
        self._loop, self._lock, self._admit = loop, lock, admit
        self._waiting: dict[int, bytes] = {}
        self._listener = socket.create_server(DOOR, family=socket.AF_UNIX)
        loop.watch(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            del self._waiting[oldest := next(iter(self._waiting))]
            self._loop.close(oldest)
        self._waiting[connection := self._listener.accept()[0].detach()] = b""
        self._loop.watch(connection, partial(self._read, connection))

    def _read(self, connection: int) -> None:
        import hashlib

        more = b""
        with suppress(ConnectionError):
            more = os.read(connection, KEY_BYTES - len(self._waiting[connection]))
        self._waiting[connection] += more
        if more and len(self._waiting[connection]) < KEY_BYTES:
            return
        if hashlib.sha256(self._waiting.pop(connection)).hexdigest() == self._lock:
            self._admit(connection)
        else:
            self._loop.close(connection)
