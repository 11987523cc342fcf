"""Reaches a server that the operator has declared, by running it.

The SDK has a transport for this. But it reads lines of any length, does not tell when its process ends, and leaves
behind whatever that process started.
"""

import asyncio
import os
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
import structlog
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client._transport import TransportStreams
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from corral.domain import json
from corral.domain.errors import Invalid
from corral.features.mcp.failures import Failure, too_large
from corral.features.mcp.scrubbing import Secrets
from corral.features.mcp.settings import Mcp, Program

_EXIT_SECONDS = 2
_KEPT_STDERR = 4096
# Kills a process group when its own input closes, which the system sees to however Corral ends.
_REAPER = 'read group || exit; read _; kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"'

_log = structlog.get_logger()


@asynccontextmanager
async def transport(
    name: str, settings: Mcp, secrets: Secrets, ended: Callable[[Failure], None]
) -> AsyncIterator[TransportStreams]:
    if not (program := settings.servers.get(name)):
        raise Failure(f"is not declared: corral.toml has no [mcp.servers.{name}]")
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    with to_client, incoming, outgoing, from_client:
        async with _running(program, settings, secrets) as process, anyio.create_task_group() as pumps:
            child = _Child(process, name, settings, secrets, ended)
            pumps.start_soon(child.read, to_client)
            pumps.start_soon(child.write, from_client)
            pumps.start_soon(child.keep_stderr)
            try:
                yield incoming, outgoing
            finally:
                pumps.cancel_scope.cancel()


@asynccontextmanager
async def _running(program: Program, settings: Mcp, secrets: Secrets) -> AsyncIterator[Process]:
    """Once the process exits or this block ends, nothing is left of its process group."""
    reaper = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", _REAPER, stdin=PIPE, stderr=DEVNULL, env={"PATH": os.defpath}, start_new_session=True
    )
    assert reaper.stdin
    lifeline = reaper.stdin
    try:
        process = await _spawn(program, settings, secrets)
        assert process.stdin
        lifeline.write(b"%d\n" % process.pid)
        exited = asyncio.create_task(process.wait())
        exited.add_done_callback(lambda _: lifeline.close())
        try:
            yield process
        finally:
            process.stdin.close()
            await asyncio.wait([exited], timeout=_EXIT_SECONDS)
    finally:
        lifeline.close()
        await reaper.wait()


async def _spawn(program: Program, settings: Mcp, secrets: Secrets) -> Process:
    if missing := [name for name in program.secret_env if not os.environ.get(name)]:
        raise Failure(f"needs {missing[0]}, which is not set in Corral's environment", unauthenticated=True)
    passed = {name: os.environ[name] for name in program.secret_env}
    secrets.add(*passed.values())
    try:
        return await asyncio.create_subprocess_exec(
            *program.command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=program.cwd,
            env=get_default_environment() | program.env | passed,
            start_new_session=True,
            limit=settings.message_mb << 20,
        )
    except OSError as error:
        raise Failure(f"could not be started ({error.strerror}): check its command and cwd in corral.toml") from None


class _Child:
    def __init__(
        self, process: Process, name: str, settings: Mcp, secrets: Secrets, ended: Callable[[Failure], None]
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._stdout, self._stderr = process, process.stdin, process.stdout, process.stderr
        self._name, self._settings, self._secrets, self._ended = name, settings, secrets, ended
        self._last_words = b""

    async def read(self, to_client: ObjectSendStream[SessionMessage | Exception]) -> None:
        async with to_client:
            try:
                with suppress(ConnectionError):
                    while line := await self._stdout.readline():
                        # Many servers print a banner or a log line among their messages.
                        with suppress(Invalid, ValueError, anyio.BrokenResourceError):
                            message = jsonrpc_message_adapter.validate_python(json.parse(line), by_name=False)
                            await to_client.send(SessionMessage(message))
            except ValueError:
                self._ended(too_large(self._settings))
            else:
                self._ended(await self._exit())

    async def write(self, from_client: ObjectReceiveStream[SessionMessage]) -> None:
        async for item in from_client:
            if not self._stdin.is_closing():
                self._stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def keep_stderr(self) -> None:
        with suppress(ConnectionError):
            while chunk := await self._stderr.read(65_536):
                self._last_words += chunk
                if len(self._last_words) > _KEPT_STDERR:
                    # Part of a line may hold part of a secret, which could not be recognised.
                    self._last_words = self._last_words[-_KEPT_STDERR:].partition(b"\n")[2]

    async def _exit(self) -> Failure:
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._process.wait()
        code, stderr = self._process.returncode, self._secrets.scrub(self._last_words.decode(errors="replace"))
        _log.warning("MCP server ended", server=self._name, code=code, stderr=stderr)
        how = "closed its output" if code is None else f"exited with code {code}"
        return Failure(f"{how} (Corral's log has what it printed)")
