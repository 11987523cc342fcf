"""A user's shell in a throwaway sandbox. It lasts as long as the stream of its output is read."""

import asyncio
import base64
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from corral.api.caller import Caller
from corral.api.stream import CLOSING, HEARTBEAT_SECONDS
from corral.domain import json
from corral.domain.errors import Conflict, CorralError, NotFound, Unavailable
from corral.domain.ids import new_id
from corral.features.workspace.models import ShellInput, ShellQuery
from corral.hands import Errand, Errands
from corral.net.sockets import short_address
from corral.sandbox import snapshots
from corral.sandbox.folder import Folder
from corral.sandbox.protocol import Exit
from corral.sandbox.snapshots import EMPTY, Snapshot

MOST_IN_A_WORKSPACE = 16
LONGEST_SECONDS = 8 * 3600

_SOCKET = "corral-shell.sock"
_MOST_WAITING_BYTES = 4 * 2**20
_PROMPT = r"(throwaway) \w \$ "


@dataclass(slots=True)
class _Shell:
    workspace_id: str
    session_id: str
    image: str
    keys: asyncio.StreamWriter | None = None
    last_request: str | None = None
    frames: asyncio.Queue[bytes] = field(default_factory=lambda: asyncio.Queue(4))


class Shells:
    def __init__(self, errands: Errands) -> None:
        self._errands = errands
        self._open: dict[str, _Shell] = {}
        self._running: set[asyncio.Task[None]] = set()

    def open(
        self, who: Caller, session_id: str, image: str, files: Snapshot, query: ShellQuery
    ) -> AsyncIterator[bytes]:
        if sum(shell.workspace_id == who.workspace_id for shell in self._open.values()) >= MOST_IN_A_WORKSPACE:
            raise Conflict(f"A workspace can have {MOST_IN_A_WORKSPACE} shells open at a time. Close one.")
        return self._stream(who, _Shell(who.workspace_id, session_id, image), files, query)

    async def send(self, who: Caller, session_id: str, shell_id: str, typed: ShellInput) -> None:
        shell = self._open.get(shell_id)
        if not (shell and shell.keys and (shell.workspace_id, shell.session_id) == (who.workspace_id, session_id)):
            raise NotFound(f"There is no open shell {shell_id[:80]!r}.")
        if who.repeatable and who.repeatable.key == shell.last_request:
            return
        if shell.keys.transport.get_write_buffer_size() > _MOST_WAITING_BYTES:
            raise Unavailable("The shell is not reading its input.")
        shell.last_request = who.repeatable.key if who.repeatable else None
        if not shell.keys.is_closing():
            shell.keys.write(typed.model_dump_json().encode() + b"\n")
            with suppress(ConnectionError, TimeoutError):
                await asyncio.wait_for(shell.keys.drain(), HEARTBEAT_SECONDS)

    async def close(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    async def _stream(self, who: Caller, shell: _Shell, files: Snapshot, query: ShellQuery) -> AsyncIterator[bytes]:
        self._open[shell_id := new_id("shell")] = shell
        self._running.add(running := asyncio.create_task(self._run(who, shell_id, shell, files, query)))
        running.add_done_callback(self._running.discard)
        frame = asyncio.create_task(shell.frames.get())
        try:
            with who.core.store.hub.listen(CLOSING, lambda _: running.cancel()):
                while not (running.done() and shell.frames.empty() and not frame.done()):
                    awaited = [frame] if running.done() else [frame, running]
                    done, _ = await asyncio.wait(awaited, timeout=HEARTBEAT_SECONDS, return_when="FIRST_COMPLETED")
                    if frame.done():
                        yield frame.result()
                        frame = asyncio.create_task(shell.frames.get())
                    elif not done:
                        yield b": still here\n\n"
        finally:
            del self._open[shell_id]
            frame.cancel()
            if not running.cancelling():  # A second cancellation would cut its clean-up short.
                running.cancel()

    async def _run(self, who: Caller, shell_id: str, shell: _Shell, files: Snapshot, query: ShellQuery) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.setblocking(False)
            relaying: list[asyncio.Task[None]] = []

            async def furnish(folder: Folder) -> None:
                folder.create()
                await snapshots.restore(who.core.blobs, who.workspace_id, snapshots.roots_of(folder), files, EMPTY)
                folder.sockets.mkdir()
                with short_address(folder.sockets / _SOCKET) as address:
                    listener.bind(address)
                for path in (folder.sockets, folder.sockets / _SOCKET):
                    path.chmod(0o777)
                listener.listen()
                relaying.append(asyncio.create_task(_relay(listener, shell_id, shell)))

            try:
                ending = await self._outcome(replace(_errand(query, furnish), image=shell.image))
                if shell.keys:
                    await asyncio.wait(relaying)
                await shell.frames.put(_frame("exit", code=ending.code, message=ending.output.strip()))
            finally:
                for task in relaying:
                    task.cancel()
                    await asyncio.wait([task])

    async def _outcome(self, errand: Errand) -> Exit:
        try:
            return await self._errands.run(errand)
        except CorralError as error:
            return Exit(code=None, output=error.message)
        except OSError as error:
            return Exit(code=None, output=f"The files could not be copied: {error.strerror}.")


def _errand(query: ShellQuery, furnish: Callable[[Folder], Awaitable[None]]) -> Errand:
    argv = ["python3", "-I", "-c", Path(__file__).with_name("relay.py").read_text(), _SOCKET]
    if not query.term:
        return Errand(argv, LONGEST_SECONDS, furnish=furnish)
    # A bash that is not interactive, such as the one that starts the relay, drops PS1 from its environment.
    argv = ["env", f"PS1={_PROMPT}", *argv, str(query.rows), str(query.columns)]
    return Errand(argv, LONGEST_SECONDS, environment={"TERM": query.term}, furnish=furnish)


async def _relay(listener: socket.socket, shell_id: str, shell: _Shell) -> None:
    """It reads no faster than the user does."""
    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
    screen, shell.keys = await asyncio.open_unix_connection(sock=connection)
    try:
        await shell.frames.put(_frame("opened", id=shell_id))
        with suppress(ConnectionError):
            while data := await screen.read(65536):
                await shell.frames.put(_frame("output", data=base64.b64encode(data).decode()))
    finally:
        shell.keys.close()


def _frame(kind: str, **fields: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), json.dumps({"type": kind, **fields}))
