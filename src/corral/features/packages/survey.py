"""The host's registries as sandboxes get them: a folder of settings, and a grant. Both follow the host's changes."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog

from corral.domain.errors import CorralError
from corral.egress import Grant
from corral.features.packages import file_hosts
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import Index, Manager, Registries
from corral.net import Network

_ASK_AGAIN_SECONDS = 300
_LOOK_AGAIN_SECONDS = 30

_MALFORMED = (OSError, ValueError, SyntaxError, KeyError, TypeError, AttributeError)

_T = TypeVar("_T")
_log = structlog.get_logger()


class _Recent(Generic[_T]):
    """Only the first callers wait for the value. Later ones take the last, and have it renewed if it is old."""

    def __init__(self, find: Callable[[], Coroutine[Any, Any, _T]], seconds: float) -> None:
        self._find, self._seconds = find, seconds
        self._last: asyncio.Task[_T] | None = None
        self._next: asyncio.Task[_T] | None = None
        self._due = 0.0

    async def get(self) -> _T:
        if not self._next or (self._next.done() and time.monotonic() >= self._due):
            self._last, self._next = self._next, asyncio.create_task(self._find())
            self._due = time.monotonic() + self._seconds
        return await asyncio.shield(self._next if self._next.done() else self._last or self._next)

    def cancel(self) -> None:
        if self._next:
            self._next.cancel()


class Survey:
    def __init__(self, managers: Sequence[Manager], tools: HostTools, network: Network, folder: Path) -> None:
        self.folder = folder
        """It exists once `registries` has returned."""
        self._managers, self._tools, self._network = managers, tools, network
        self._registries = _Recent(self._ask, _ASK_AGAIN_SECONDS)
        self._grants = {
            public: _Recent(partial(self._look, public=public), _LOOK_AGAIN_SECONDS) for public in (False, True)
        }
        self._file_hosts: dict[Index, set[str]] = {}

    async def registries(self) -> Mapping[str, Registries]:
        return await self._registries.get()

    async def grant(self, *, unrestricted: bool) -> Grant:
        """An unrestricted sandbox needs only private hosts named, so no public registry is asked for its sake."""
        return await self._grants[not unrestricted].get()

    def close(self) -> None:
        self._registries.cancel()
        for recent in self._grants.values():
            recent.cancel()

    async def _ask(self) -> dict[str, Registries]:
        answers = await asyncio.gather(*(asyncio.to_thread(ask, manager, self._tools) for manager in self._managers))
        files = {name: content for answer in answers for name, content in answer.files.items()}
        try:
            await asyncio.to_thread(_mirror, self.folder, files)
        except OSError as error:
            _log.error("registry settings not written", cause=str(error))
        return {manager.name: answer for manager, answer in zip(self._managers, answers, strict=True)}

    async def _look(self, *, public: bool) -> Grant:
        async def hosts(manager: Manager, index: Index) -> set[str]:
            if index in self._file_hosts:
                return self._file_hosts[index]
            if not public and not await file_hosts.is_private(self._network, index):
                return {index.host}
            found = await file_hosts.find(self._network, manager, index, registries[manager.name].credentials)
            if not found.troubles:
                self._file_hosts[index] = found.hosts | {index.host}
            return found.hosts | {index.host}

        registries = await self.registries()
        indexes = [(manager, index) for manager in self._managers for index in registries[manager.name].indexes]
        found = await asyncio.gather(*(hosts(manager, index) for manager, index in indexes))
        credentials = tuple(credential for answer in registries.values() for credential in answer.credentials)
        return Grant(hosts=frozenset().union(*found), credentials=credentials)


def ask(manager: Manager, tools: HostTools) -> Registries:
    """A tool whose settings are broken has no registries, and holds up no other."""
    try:
        answer = manager.ask(tools)
        indexes = [index for index in dict.fromkeys(answer.indexes) if index.host]
    except CorralError as error:
        return Registries(trouble=error.message)
    except _MALFORMED as error:  # Its text could quote a password.
        return Registries(trouble=f"The host's {manager.name} settings could not be read ({type(error).__name__}).")
    # The same token would often let an agent publish.
    return replace(answer, indexes=indexes, credentials=[replace(one, read_only=True) for one in answer.credentials])


def _mirror(folder: Path, files: Mapping[str, bytes]) -> None:
    """In place, and a file at a time, since running sandboxes have the folder mounted."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := folder.with_suffix(".new")).write_bytes(content)
        draft.chmod(0o644)
        draft.replace(path)
    for path in (folder, *folder.rglob("*")):
        if path.is_dir():
            path.chmod(0o755)
        elif path.relative_to(folder).as_posix() not in files:
            path.unlink()
