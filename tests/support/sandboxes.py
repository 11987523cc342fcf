"""A real sandbox, driven without a brain."""

import asyncio
import itertools
import secrets
from contextlib import suppress
from pathlib import Path

import pytest

on_both = pytest.mark.parametrize("back_end", ["bubblewrap", "docker"])
"""For what the back end provides. The guest, which does the rest, is the same in both."""


class Box:
    def __init__(self, sandbox, folder):
        self.sandbox, self.guest, self.folder = sandbox, sandbox.guest, folder
        self.workspace = folder.tree("workspace")
        self._ids = itertools.count()
        self._shells = {}

    async def call(self, tool, arguments, **overrides):
        thread = overrides.get("thread", "main")
        shell = self._shells.get(thread)
        request = {
            "call": f"call{next(self._ids)}",
            "thread": thread,
            "epoch": 1,
            "tool": tool,
            "input": arguments,
            "seconds": 60,
            "journalled": True,
            "acknowledge": None,
            "directory": shell and shell.directory,
            "expects_shell": bool(shell and shell.alive),
        }
        result = await self.guest.run(request | overrides)
        self._shells[thread] = result.shell or shell
        return result

    async def bash(self, command, **overrides):
        return await self.call("bash", {"command": command}, **overrides)

    async def sh(self, command, **overrides):
        """The output of a command that has to succeed."""
        result = await self.bash(command, **overrides)
        assert not result.is_error, result.text
        return result.text.removesuffix("\n")

    async def tool(self, name, **arguments):
        return await self.call(name, arguments)


class Sleeper:
    """A long command whose process can be found from the host."""

    def __init__(self):
        self.command = f"sleep 100.{secrets.randbelow(10**9)}"

    def pid(self):
        wanted = self.command.replace(" ", "\0").encode() + b"\0"
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (entry / "cmdline").read_bytes() == wanted:
                    return int(entry.name)
        return None

    async def started(self):
        return await eventually(self.pid)

    async def ended(self):
        await eventually(lambda: not self.pid())


async def eventually(condition):
    async with asyncio.timeout(20):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value
