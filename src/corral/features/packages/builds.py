"""The cache of builds. Each is made once, appears whole or not at all, and never changes.

WORKSPACE/KEY             its date is that of the last use
WORKSPACE/KEY/files       what the package manager wrote: follow no link there
WORKSPACE/KEY/sessions    an empty file for each session that has mounted it
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path

from corral.domain.errors import CorralError
from corral.features.packages.manager import NotInstalled
from corral.features.packages.settings import Packages
from corral.sandbox.folder import Folder

Make = Callable[[Path], Awaitable[None]]

_DAY = 86_400
_MOST_AT_ONCE = 4
_UNFINISHED = "unfinished-"


class Builds:
    def __init__(self, root: Path, settings: Packages) -> None:
        self._root, self._settings = root, settings
        self._running: dict[Path, asyncio.Task[None]] = {}
        self._drafts: set[Path] = set()
        self._failures: dict[tuple[Path, str], tuple[float, str]] = {}
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def get(self, workspace_id: str, session_id: str, key: str, circumstances: str, make: Make) -> Path:
        """The build's files. `make` fills a folder, or raises.

        A caller that gives up leaves the build running. A failure is remembered for the same `circumstances` only.
        """
        build = self._root / workspace_id / key
        while not build.exists():
            until, cause = self._failures.get((build, circumstances), (0, ""))
            if time.monotonic() < until:
                raise NotInstalled(cause)
            if (running := self._running.get(build)) and running.get_name() != circumstances:
                await asyncio.wait([running])
                continue
            if not running:
                running = asyncio.create_task(self._make(build, circumstances, make), name=circumstances)
                running.add_done_callback(lambda done: done.cancelled() or done.exception())
                self._running[build] = running
            await asyncio.shield(running)
        (build / "sessions" / session_id).touch()
        build.touch()
        return build / "files"

    async def collect(self, placed: Collection[str]) -> None:
        """Removes what was left unfinished, and builds long unused, unless one of these sessions may have them."""
        now = time.monotonic()
        self._failures = {which: failure for which, failure in self._failures.items() if failure[0] > now}
        for build in list(self._root.glob("*/*")):
            with suppress(OSError):
                if build.name.startswith(_UNFINISHED):
                    if build not in self._drafts:
                        await asyncio.to_thread(Folder(build).remove)
                elif self._is_unused(build, placed):
                    # With no await since the check, so that nobody can have been given it meanwhile.
                    await asyncio.to_thread(Folder(build.rename(_unfinished(build))).remove)
                else:
                    await asyncio.to_thread(_forget_sessions, build, placed)

    async def close(self) -> None:
        running = list(self._running.values())
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _make(self, build: Path, circumstances: str, make: Make) -> None:
        self._drafts.add(draft := _unfinished(build))
        try:
            async with self._turns:
                for name in ("files", "sessions"):
                    (draft / name).mkdir(parents=True)
                await make(draft / "files")
            draft.rename(build)
        except (CorralError, OSError) as error:
            cause = error.message if isinstance(error, CorralError) else f"{error.strerror}."
            self._failures[build, circumstances] = time.monotonic() + self._settings.retry_seconds, cause
            raise NotInstalled(cause) from None
        finally:
            with suppress(OSError):
                await asyncio.to_thread(Folder(draft).remove)
            self._drafts.remove(draft)
            del self._running[build]

    def _is_unused(self, build: Path, placed: Collection[str]) -> bool:
        if time.time() - build.stat().st_mtime < self._settings.keep_days * _DAY:
            return False
        return not any((build / "sessions" / session_id).exists() for session_id in placed)


def _forget_sessions(build: Path, placed: Collection[str]) -> None:
    """Not the recent ones, whose sandboxes may be about to start."""
    for session in (build / "sessions").iterdir():
        if session.name not in placed and time.time() - session.stat().st_mtime > _DAY:
            session.unlink()


def _unfinished(build: Path) -> Path:
    return build.with_name(_UNFINISHED + secrets.token_hex(8))
