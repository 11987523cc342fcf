"""Holds a whole sandbox to its memory and disk limits. The kernel's own limits cover one process or one file."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from . import processes
from .config import Caps
from .loop import Loop
from .results import Result, success
from .worker import Worker

_PERIOD = 0.5
_MIB = 1 << 20
_LONGEST_WALK = 600


class Watchdog:
    """Only for a guest that is init of its own process namespace: it takes every process that it sees for its own."""

    def __init__(self, loop: Loop, caps: Caps, folders: list[str], announce: Callable[[str], None]) -> None:
        self._loop, self._caps, self._folders, self._announce = loop, caps, folders, announce
        self._free = self._free_space()
        self._used: int | None = None
        self._growth = 0
        self._measuring = False
        loop.after(_PERIOD, self._check)

    def _check(self) -> None:
        self._loop.after(_PERIOD, self._check)
        self._check_memory()
        with suppress(OSError):
            self._check_disk()

    def _check_memory(self) -> None:
        limit = self._caps["memory_bytes"]
        held = {
            pid: _memory(pid, "status", rb"Rss(?:Anon|Shmem)") for pid in processes.pids() if processes.is_command(pid)
        }
        if sum(held.values()) > limit:
            # The quick figure counts shared pages once for each process. This one is slow, and divides them.
            held = {pid: _memory(pid, "smaps_rollup", rb"Pss_(?:Anon|Shmem)") or rough for pid, rough in held.items()}
        while sum(held.values()) > limit:
            pid = max(held, key=held.__getitem__)
            name = processes.read(pid, "comm").decode(errors="replace").strip()
            self._announce(f"Process {pid} ({name}) was killed: the sandbox's memory limit is {limit // _MIB} MB.")
            processes.send(pid)
            del held[pid]

    def _check_disk(self) -> None:
        """Walking is slow, so it waits until the file system has lost enough space for the limit to be in doubt."""
        free = self._free_space()
        self._growth += max(0, self._free - free)
        self._free = free
        in_doubt = self._used is None or self._growth > max(_MIB, self._caps["disk_bytes"] - self._used)
        if in_doubt and not self._measuring:
            Worker(self._loop, lambda: success(str(_size(self._folders))), _LONGEST_WALK, self._measured)
            self._measuring, self._growth = True, 0

    def _measured(self, result: Result) -> None:
        self._measuring = False
        if result["is_error"]:
            return
        used, limit = int(result["text"]), self._caps["disk_bytes"]
        # Only growth is punished, so that a sandbox over its limit can still clean up.
        if self._used is not None and used > max(limit, self._used + _MIB):
            self._announce(
                f"All processes were killed: the files take {used // _MIB} MB, and the sandbox's disk limit is "
                f"{limit // _MIB} MB. Delete some."
            )
            processes.send(-1)
        self._used = used

    def _free_space(self) -> int:
        disk = os.statvfs(self._folders[0])
        return disk.f_bfree * disk.f_frsize


def _memory(pid: int, file: str, fields: bytes) -> int:
    return 1024 * sum(map(int, re.findall(fields + rb":\s*(\d+)", processes.read(pid, file))))


def _size(folders: list[str]) -> int:
    total, pending = 0, list(folders)
    linked: set[int] = set()
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    stat = entry.stat(follow_symlinks=False)
                    total += 0 if stat.st_ino in linked else stat.st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    elif stat.st_nlink > 1:
                        linked.add(stat.st_ino)
    return total
