"""The default back end: Linux namespaces, set up by bubblewrap 0.8 or later."""

import os
import platform
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from corral.domain.binds import Bind
from corral.sandbox import bundle, layers, remedies, rootfs, seccomp, users
from corral.sandbox.backend import Check, Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import TREES, Folder
from corral.sandbox.guest.config import Caps
from corral.sandbox.host import HeldProcess, HostBackend, last_words
from corral.sandbox.settings import Limits

_SCRATCH, _SCRATCH_BYTES = "/run/corral", 64 << 20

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

    def explain(self, folder: Folder) -> tuple[str, str]:
        cause = last_words(folder)
        return cause, remedies.for_failure(cause)

    def limits(self, limits: Limits) -> list[Check]:
        memory = f"{limits.memory_mb} MB: the kernel holds each process to it, and the total is checked twice a second."
        disk = f"{limits.disk_mb} MB: the kernel holds each file to it, and the total is checked twice a second."
        processes = Check("process limit", True, f"{limits.processes} processes and threads, held by the kernel.")
        if not _counts_processes():
            processes = Check("process limit", None, "None on this kernel.", "Upgrade to Linux 5.14 or later.")
        return [Check("memory limit", True, memory), processes, Check("disk limit", True, disk)]

    def _spawn(self, spec: Spec, listener: int) -> HeldProcess:
        program = _program()
        root = rootfs.build(spec.folder)
        trees = [Bind(spec.folder.tree(name), target, read_only=False) for name, target in TREES.items()]
        mounts = [*trees, *spec.way_out, *(bind for bind in spec.binds if not bind.layer)]
        parts = [part for bind in spec.binds if bind.layer for part in layers.spread(bind, root.binds, mounts)]
        # Parents first, or they would cover their children.
        binds = sorted([*root.binds, *parts, *mounts], key=lambda bind: PurePosixPath(bind.target).parts)
        _clear_mount_points(binds)
        prefix, reachable = [], binds
        if os.geteuid() == 0:
            prefix, reachable = users.become(users.hand_over(spec), binds), users.staged(binds)
        guest = bundle.command(
            spec, TREES, python=root.python, path=rootfs.GUEST, scratch=_SCRATCH, listener=listener, caps=_caps(spec)
        )
        environment = bundle.environment(spec, TREES, rootfs.SEARCH_PATH) | {"USER": rootfs.USER, "SHELL": "/bin/bash"}
        with tempfile.TemporaryFile(dir=spec.folder.root) as rules:
            rules.write(seccomp.program(platform.machine()))
            rules.seek(0)
            argv = [*prefix, program, *_ISOLATION, "--seccomp", str(rules.fileno()), "--clearenv"]
            for name, value in environment.items():
                argv += ["--setenv", name, value]
            argv += [*_file_system(spec, root, reachable), "--", *guest]
            return HeldProcess(argv, {}, [listener, rules.fileno()], spec.folder.log)


def _program() -> str:
    if sys.platform != "linux":
        raise CannotStart("bubblewrap needs Linux.", f"Run Corral in a Linux virtual machine. {remedies.LAST_RESORT}")
    if platform.machine() not in seccomp.MACHINES:
        raise CannotStart(f"Corral has no system call filter for {platform.machine()}.", remedies.LAST_RESORT)
    if not (program := shutil.which("bwrap")):
        raise CannotStart("bubblewrap is not installed.", remedies.INSTALL)
    return str(Path(program).absolute())


def _file_system(spec: Spec, root: rootfs.Rootfs, binds: Sequence[Bind]) -> list[str]:
    argv = ["--proc", "/proc", "--dev", "/dev"]
    for target, size in (("/dev/shm", spec.limits.memory_mb << 18), (_SCRATCH, _SCRATCH_BYTES)):
        argv += ["--size", str(size), "--tmpfs", target]
    for link, destination in root.links.items():
        argv += ["--symlink", destination, link]
    for bind in binds:
        plain = ["--ro-bind" if bind.read_only else "--bind", str(bind.source), bind.target]
        argv += layers.arguments(bind, binds) if bind.layer else plain
    for hidden in spec.hidden:
        for bind in (*root.binds, *spec.binds):
            if hidden.is_relative_to(source := bind.source.resolve()):
                target = str(bind.target / hidden.relative_to(source))
                argv += ["--tmpfs", target, "--remount-ro", target]
    # Both are in memory, with no limit on their size.
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]


def _clear_mount_points(binds: Sequence[Bind]) -> None:
    """Moves aside what an earlier sandbox left in a mount's way. bubblewrap would follow a link, on the host."""
    for index, bind in enumerate(binds):
        target = PurePosixPath(bind.target)
        if not target.is_absolute() or ".." in target.parts:
            raise CannotStart(f"The mount path {bind.target} must be absolute, with no '..'.")
        if not bind.source.exists():
            raise CannotStart(f"The files to mount at {bind.target} are missing.")
        parent = next((other for other in reversed(binds[:index]) if target.is_relative_to(other.target)), None)
        if parent is None or parent.read_only:
            continue
        path, steps = parent.source, target.relative_to(parent.target).parts
        for depth, step in enumerate(steps, 1):
            path /= step
            needs_folder = depth < len(steps) or bind.source.is_dir()
            if path.is_symlink() or (path.exists() and path.is_dir() != needs_folder):
                path.rename(path.with_name(f"{step}.moved-{secrets.token_hex(3)}"))


def _caps(spec: Spec) -> Caps:
    processes = spec.limits.processes if _counts_processes() else None
    return Caps(memory_bytes=spec.limits.memory_mb << 20, disk_bytes=spec.limits.disk_mb << 20, processes=processes)


def _counts_processes() -> bool:
    """Older kernels count all of a user's processes against the limit, not only those in the sandbox."""
    return os.geteuid() == 0 or [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]
