"""Tells a process of this host from any other that has had its pid, by when it started."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from corral.sandbox.backend import Process


def identify(pid: int) -> Process:
    return Process(pid, _birth(pid) or "")


_remembered = cache(identify)


def own() -> Process:
    return _remembered(os.getpid())


def is_alive(process: Process) -> bool:
    return _birth(process.pid) == process.started


def _birth(pid: int) -> str | None:
    """When a living process started, in terms that a change of the clock leaves alone and a reboot does not."""
    if sys.platform == "linux":
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return None
        state, moment = fields[0], fields[19] + b"@" + Path("/proc/sys/kernel/random/boot_id").read_bytes()
    else:
        listing = subprocess.run(["/bin/ps", "-o", "state=,lstart=", "-p", str(pid)], capture_output=True, env={})
        state, _, moment = listing.stdout.strip().partition(b" ")
    return None if state[:1] in (b"", b"Z") else moment.decode().strip()
