"""Finds the processes that a command started, in /proc."""

import os
import signal
import sys
from contextlib import suppress

# Variables that say where a process came from. Even a daemon keeps its environment.
CALL = "CORRAL_CALL"
FAMILY = "CORRAL_SHELL"

_MOST_SWEEPS = 100


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} if sys.platform == "linux" else set()


def read(pid: int, name: str) -> bytes:
    """Empty for a process that has gone."""
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def is_command(pid: int) -> bool:
    """Init is not, and nor is a container's ferry, which is another user's."""
    with suppress(OSError):
        os.kill(pid, 0)
        return pid != 1
    return False


def send(pid: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_command(shell: int, call: str, older: set[int]) -> None:
    """Kills a shell with all that its current command started. The jobs of earlier commands live on."""
    if not older:
        send(-shell)  # Without /proc, the process group is all that can be named.
        return
    # A stopped process can neither fork nor orphan its children, so the sweeps converge.
    send(shell, signal.SIGSTOP)
    stopped = {shell}
    for _ in range(_MOST_SWEEPS):
        found = {pid for pid in pids() - older - stopped if _belongs(pid, shell, call, stopped)}
        if not found:
            break
        for pid in found:
            send(pid, signal.SIGSTOP)
        stopped |= found
    for pid in stopped:
        send(pid)


def kill_family(family: str) -> None:
    for pid in pids():
        if _marked(pid, FAMILY, family):
            send(pid)


def _belongs(pid: int, shell: int, call: str, known: set[int]) -> bool:
    if not (stat := read(pid, "stat")):
        return False
    parent, _, session = map(int, stat.rpartition(b")")[2].split()[1:4])
    orphan_of_shell = parent == 1 and session == shell
    return parent in known or orphan_of_shell or _marked(pid, CALL, call)


def _marked(pid: int, name: str, value: str) -> bool:
    return f"{name}={value}".encode() in read(pid, "environ").split(b"\0")
