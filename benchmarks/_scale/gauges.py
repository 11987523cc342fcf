"""What the server holds, by Linux's account."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TICKS = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    parent: int
    birth: int
    seconds: float
    seconds_of_dead_children: float

    @classmethod
    def of(cls, folder):
        fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
        own, children = (sum(map(int, ticks)) / _TICKS for ticks in (fields[11:13], fields[13:15]))
        return cls(int(folder.name), int(fields[1]), int(fields[19]), own, children)


class Gauges:
    def __init__(self, pid):
        self._pid, self._folder = pid, Path(f"/proc/{pid}")
        self._seen = set()

    def read(self):
        status = dict(line.split(":", 1) for line in (self._folder / "status").read_text().splitlines())
        server, family = Process.of(self._folder), self._descendants()
        in_sandboxes = sum(process.seconds + process.seconds_of_dead_children for process in family)
        return {
            "memory_mib": round(int(status["VmRSS"].split()[0]) / 1024, 1),
            "peak_memory_mib": round(int(status["VmHWM"].split()[0]) / 1024, 1),
            "descriptors": sum(1 for _ in os.scandir(self._folder / "fd")),
            "processes": len(family),
            "threads": int(status["Threads"]),
            "cpu_seconds": {
                "server": round(server.seconds, 2),
                "sandboxes": round(in_sandboxes + server.seconds_of_dead_children, 2),
                "load": round(time.process_time(), 2),
            },
        }

    def _descendants(self):
        """Zombies included. One that has been seen still counts after it has lost its parent."""
        children = defaultdict(list)
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                process = Process.of(folder)
                children[self._pid if (process.pid, process.birth) in self._seen else process.parent].append(process)
        found = children[self._pid]
        for process in found:
            found += children[process.pid]
        self._seen = {(process.pid, process.birth) for process in found}
        return found
