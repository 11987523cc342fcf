"""The default back end: Linux namespaces, set up by bubblewrap 0.8 or later."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from corral.domain.binds import Bind
from corral.sandbox import bundle, layers, mount_points, remedies, rootfs, seccomp, users
from corral.sandbox.backend import Check, Process, Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import SOCKETS, TREES, Folder
from corral.sandbox.guest.config import Caps
from corral.sandbox.host import HeldProcess, HostBackend, disk_check, last_words
from corral.sandbox.settings import Limits

# The guest is init, so no command can kill it. It stays in bubblewrap's process group, which has no terminal, so one
# signal ends the sandbox at any moment of its start. There is no --die-with-parent: a sandbox outlives the server.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--as-pid-1", "--cap-drop", "ALL"),
    *("--uid", str(rootfs.UID), "--gid", str(rootfs.UID), "--hostname", rootfs.HOSTNAME),
)


class Bubblewrap(HostBackend):
    name = "bubblewrap"
    isolated = True

    def path(self, folder: Folder, tree: str) -> str:
        return TREES[tree]

    def explain(self, folder: Folder, process: Process) -> tuple[str, str]:
        cause = last_words(folder)
        return cause, remedies.for_failure(cause)

    async def checks(self, limits: Limits) -> list[Check]:
        works = Check("sandbox", True, "bubblewrap runs commands, with isolation and a system call filter.")
        memory = f"{limits.memory_mb} MB: the kernel holds each process to it, and the total is checked twice a second."
        processes = Check("process limit", True, f"{limits.processes} processes and threads, held by the kernel.")
        if not _counts_processes():
            processes = Check("process limit", None, "None on this kernel.", "Upgrade to Linux 5.14 or later.")
        return [works, Check("memory limit", True, memory), processes, disk_check(limits)]

    def _spawn(self, spec: Spec, listener: int) -> HeldProcess:
        program = _program()
        root = rootfs.build(spec.folder)
        trees = [Bind(spec.folder.tree(name), target, read_only=False) for name, target in TREES.items()]
        sockets = [Bind(spec.folder.sockets, SOCKETS)] if spec.folder.sockets.exists() else []
        mounts = [*trees, *sockets, *spec.way_out, *(bind for bind in spec.binds if not bind.layer)]
        parts = [part for bind in spec.binds if bind.layer for part in layers.spread(bind, root.binds, mounts)]
        binds = mount_points.in_order([*root.binds, *parts, *mounts])
        mount_points.prepare(binds)
        prefix, reachable = [], binds
        if os.geteuid() == 0:
            prefix, reachable = users.become(users.hand_over(spec), binds), users.staged(binds)
        guest = bundle.command(
            spec,
            TREES,
            python=root.python,
            path=rootfs.GUEST,
            scratch=rootfs.SCRATCH,
            listener=listener,
            caps=_caps(spec),
        )
        environment = bundle.environment(spec, TREES, {"PATH": rootfs.SEARCH_PATH}, SOCKETS) | rootfs.ENVIRONMENT
        with tempfile.TemporaryFile(dir=spec.folder.root) as rules:
            rules.write(seccomp.program(platform.machine()))
            rules.seek(0)
            argv = [*prefix, program, *_ISOLATION, "--seccomp", str(rules.fileno()), "--clearenv"]
            for name, value in environment.items():
                argv += ["--setenv", name, value]
            argv += [*_file_system(spec, root, reachable), "--", *guest]
            return HeldProcess(argv, {}, [listener, rules.fileno()], spec.folder.log)


def try_out() -> None:
    """Raises `CannotStart` if this host does not let bubblewrap isolate a command. It blocks for milliseconds."""
    argv = [_program(), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"]
    if os.geteuid() == 0:
        argv = [*users.become(users.any_id(), []), *argv]
    trial = subprocess.run(argv, input="", capture_output=True, text=True, errors="replace", env={}, cwd="/")
    if trial.returncode:
        cause = trial.stderr.strip().rpartition("\n")[2][:500].rstrip(".") or "bubblewrap failed, and left no message"
        raise CannotStart(f"{cause}.", remedies.for_failure(cause))


def _program() -> str:
    if sys.platform != "linux":
        raise CannotStart("bubblewrap needs Linux.", remedies.LAST_RESORT)
    if platform.machine() not in seccomp.MACHINES:
        raise CannotStart(f"Corral has no system call filter for {platform.machine()}.", remedies.LAST_RESORT)
    if not (program := shutil.which("bwrap")):
        raise CannotStart("bubblewrap is not installed.", remedies.INSTALL)
    return str(Path(program).absolute())


def _file_system(spec: Spec, root: rootfs.Rootfs, binds: Sequence[Bind]) -> list[str]:
    argv = ["--proc", "/proc", "--dev", "/dev"]
    for target, size in (("/dev/shm", spec.limits.memory_mb << 18), (rootfs.SCRATCH, rootfs.SCRATCH_BYTES)):
        argv += ["--size", str(size), "--tmpfs", target]
    for link, destination in root.links.items():
        argv += ["--symlink", destination, link]
    for bind in binds:
        plain = ["--ro-bind" if bind.read_only else "--bind", str(bind.source), bind.target]
        argv += layers.arguments(bind, binds) if bind.layer else plain
    for target in mount_points.hiding_places(spec.hidden, [*root.binds, *spec.binds]):
        argv += ["--tmpfs", target, "--remount-ro", target]
    # Both are in memory, with no limit on their size.
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]


def _caps(spec: Spec) -> Caps:
    processes = spec.limits.processes if _counts_processes() else None
    return Caps(memory_bytes=spec.limits.memory_mb << 20, disk_bytes=spec.limits.disk_mb << 20, processes=processes)


def _counts_processes() -> bool:
    """Older kernels count all of a user's processes against the limit, not only those in the sandbox."""
    return os.geteuid() == 0 or [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]
