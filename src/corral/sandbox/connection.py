"""The node's end of the connection to a guest. Requests overlap, and giving up on one leaves its call running."""

import asyncio
import itertools
from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from corral.domain import json
from corral.domain.errors import Invalid
from corral.sandbox.backend import Streams
from corral.sandbox.errors import Lost
from corral.sandbox.protocol import LARGEST_FRAME, Caller, Exit, Hello, Result, Run

ANSWER_SECONDS = 30.0
"""How long a guest may take, beyond the call's own timeout, before it counts as lost."""

_GARBLED = "sent a malformed reply"

_Reply = TypeVar("_Reply", bound=BaseModel)


class Connection:
    def __init__(self, streams: Streams) -> None:
        self._reader, self._writer = streams
        self._refs = itertools.count()
        self._waiting: dict[int, asyncio.Future[object]] = {}
        self._fate = ""
        self.closed = asyncio.Event()
        self._listening = asyncio.create_task(self._listen())

    async def hello(self) -> Hello:
        return self._checked(Hello, await self._ask("hello", {}))

    async def collect(self, call: str, seconds: float = 0) -> Result | None:
        """Waits for a call's result without ever starting it. None means that the guest has not seen it."""
        body = await self._ask("collect", {"call": call}, seconds)
        return None if body is None else self._checked(Result, body)

    async def run(self, request: Run) -> Result:
        """Starts a call, unless the journal has it, and waits for its result."""
        return self._checked(Result, await self._ask("run", request, request["seconds"]))

    async def execute(self, command: str, seconds: float) -> Exit:
        """Runs a command of the server's own. It is not journalled."""
        return self._checked(Exit, await self._ask("execute", {"command": command, "seconds": seconds}, seconds))

    async def cancel(self, caller: Caller) -> Result:
        return self._checked(Result, await self._ask("cancel", caller))

    def stop(self) -> None:
        """Asks the guest to exit."""
        if not self._fate:
            self._send({"op": "stop", "ref": next(self._refs)})
        self.close("was stopped")

    def close(self, fate: str) -> None:
        if self._fate:
            return
        self._fate = fate
        self._writer.close()
        self._listening.cancel()
        self.closed.set()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(Lost(fate))

    async def _ask(self, op: str, fields: Mapping[str, object], seconds: float = 0) -> object:
        if self._fate:
            raise Lost(self._fate)
        loop, ref = asyncio.get_running_loop(), next(self._refs)
        self._send({"op": op, "ref": ref, **fields})
        self._waiting[ref] = loop.create_future()
        deadline = loop.call_later(seconds + ANSWER_SECONDS, self.close, "stopped answering")
        try:
            return await self._waiting[ref]
        finally:
            deadline.cancel()
            del self._waiting[ref]

    def _send(self, message: Mapping[str, object]) -> None:
        body = json.dumps(message)
        if not self._writer.is_closing():  # Otherwise the listener is about to fail every request.
            self._writer.write(len(body).to_bytes(4) + body)

    async def _listen(self) -> None:
        try:
            while (size := int.from_bytes(await self._reader.readexactly(4))) <= LARGEST_FRAME:
                match json.parse(await self._reader.readexactly(size)):
                    case {"ref": int(ref), "body": body}:
                        if (reply := self._waiting.get(ref)) and not reply.done():
                            reply.set_result(body)
                    case _:
                        break
            self.close(_GARBLED)
        except Invalid:
            self.close(_GARBLED)
        except (OSError, EOFError):
            self.close("died")

    def _checked(self, shape: type[_Reply], body: object) -> _Reply:
        try:
            return shape.model_validate(body)
        except ValidationError:
            self.close(_GARBLED)
            raise Lost(_GARBLED) from None
