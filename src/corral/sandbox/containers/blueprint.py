"""A sandbox as an engine is asked for it, and the files on the host that it needs."""

import hashlib
import os
import re
import secrets
from pathlib import PurePosixPath
from typing import Any

from corral.domain.binds import Bind
from corral.egress import clients
from corral.sandbox import bundle, mount_points, rootfs, seccomp, users
from corral.sandbox.backend import Spec
from corral.sandbox.containers.facts import Facts, Image
from corral.sandbox.errors import CannotStart, NoLayers
from corral.sandbox.folder import SOCKETS, TREES
from corral.sandbox.guest.config import KEY_BYTES, Caps, Door
from corral.sandbox.settings import ContainerSettings

FERRY = ("python3", "-I", "-S", rootfs.GUEST, "ferry")
FERRY_USER = "65533:65533"

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_EGRESS = str(PurePosixPath(clients.SOCKET).parent)
_OWN_BYTES, _OWN_PROCESSES = 64 << 20, 4  # For the guest and the ferry.


def draw(spec: Spec, image: Image, facts: Facts, settings: ContainerSettings) -> dict[str, Any]:
    """The body of a request to create the container. It blocks."""
    if not (machine := _MACHINES.get(image.architecture)):
        raise CannotStart(f"Corral has no system call filter for {image.architecture}, which {image.name} is for.")
    if any(bind.layer for bind in spec.binds):
        raise NoLayers("Nothing can be laid over a container's image.")
    folder = spec.folder
    folder.create()
    trees = [Bind(folder.tree(name), target, read_only=False) for name, target in TREES.items()]
    files = [bind for bind in spec.way_out if bind.target != _EGRESS]  # The ferry stands in for the proxy's socket.
    binds = mount_points.in_order([*trees, *files, *spec.binds])
    mount_points.prepare(binds)
    uid, gid = _user(spec, facts)
    binds += [*rootfs.write_system(folder, uid, gid), Bind(folder.tree("tmp"), "/var/tmp", read_only=False)]
    (empty := folder.system / "empty").mkdir()
    binds += [Bind(empty, place) for place in mount_points.hiding_places(spec.hidden, spec.binds)]

    folder.key.write_text(key := secrets.token_hex(KEY_BYTES // 2))
    inherited = {"PATH": rootfs.SEARCH_PATH, **image.variables}
    door = Door(
        lock=hashlib.sha256(key.encode()).hexdigest(),
        filter=seccomp.program(machine).hex(),
        environment=bundle.environment(spec, TREES, inherited, SOCKETS) | rootfs.ENVIRONMENT,
    )
    # A process limit of the guest's would count all that this user runs on the host.
    caps = Caps(memory_bytes=spec.limits.memory_mb << 20, disk_bytes=spec.limits.disk_mb << 20, processes=None)
    guest = bundle.command(
        spec, TREES, python="python3", path=rootfs.GUEST, scratch=rootfs.SCRATCH, listener=door, caps=caps
    )
    return {
        "Image": image.id,
        "Entrypoint": guest[:1],
        "Cmd": guest[1:],
        "Env": [f"PATH={inherited['PATH']}"],
        "User": f"{uid}:{gid}",
        "Hostname": rootfs.HOSTNAME,
        "WorkingDir": "/",
        "StopSignal": "SIGKILL",
        "Healthcheck": {"Test": ["NONE"]} if image.has_healthcheck else None,  # Podman sets a timer even for NONE.
        "HostConfig": _confinement(spec, facts, settings) | _file_system(spec, image, facts, binds),
    }


def _user(spec: Spec, facts: Facts) -> tuple[int, int]:
    """One whose files the server can read and remove."""
    if facts.rootless:
        return 0, 0
    if os.geteuid() == 0:
        return (uid := users.hand_over(spec)), uid
    return os.geteuid(), os.getegid()


def _confinement(spec: Spec, facts: Facts, settings: ContainerSettings) -> dict[str, Any]:
    confinement: dict[str, Any] = {
        "NetworkMode": "none",
        "IpcMode": "private",
        "CapDrop": ["ALL"],
        # With SELinux, the alternative to `label=disable` is to relabel folders of the host.
        "SecurityOpt": ["no-new-privileges", "label=disable"],
        "Init": False,  # The guest is init, so no command can kill it.
        "AutoRemove": True,
        "LogConfig": {"Type": "none"},
    }
    if facts.limits_memory:
        # Above the guest's own limit, so that the guest usually acts first and can tell the model why.
        ceiling = (spec.limits.memory_mb << 20) + _shared_bytes(spec) + _OWN_BYTES
        confinement |= {"Memory": ceiling, "MemorySwap": ceiling}
    if facts.limits_processes:
        confinement["PidsLimit"] = spec.limits.processes + _OWN_PROCESSES
    if settings.cpus:
        confinement |= {"CpuPeriod": 100_000, "CpuQuota": round(settings.cpus * 100_000)}
    if settings.runtime:
        confinement["Runtime"] = settings.runtime
    return confinement


def _file_system(spec: Spec, image: Image, facts: Facts, binds: list[Bind]) -> dict[str, Any]:
    in_memory = dict.fromkeys(["/run", *_volumes(image, binds)], "size=4096,mode=755")
    in_memory |= dict.fromkeys((_EGRESS, SOCKETS), "size=4096,mode=1777")
    in_memory[rootfs.SCRATCH] = f"size={rootfs.SCRATCH_BYTES},mode=1777"
    if facts.is_podman:  # It would copy in what the image has there, and fail for lack of room.
        in_memory = {target: f"{options},notmpcopyup" for target, options in in_memory.items()}
    return {"ReadonlyRootfs": True, "ShmSize": _shared_bytes(spec), "Tmpfs": in_memory} | _mounts(binds)


def _volumes(image: Image, binds: list[Bind]) -> list[str]:
    """Those to cover, or the engine would give each a writable folder that no limit or checkpoint takes in."""
    targets = {bind.target for bind in binds}
    volumes = [volume for volume in image.volumes if volume not in targets]
    for volume in volumes:
        if hidden := targets.intersection(map(str, PurePosixPath(volume).parents)):
            cause = f"The image {image.name} has a VOLUME at {volume}, which would hide files in {max(hidden)}."
            raise CannotStart(cause, "Build it without that VOLUME.")
    return volumes


def _mounts(binds: list[Bind]) -> dict[str, Any]:
    short, long = [], []
    for bind in binds:
        # Podman turns the long form into text that it splits at commas. Users choose some of these paths.
        source, target = str(bind.source.resolve()), bind.target
        if ":" not in source + target:
            short.append(f"{source}:{target}:{'ro' if bind.read_only else 'rw'}")
        elif not re.search(r'[,="\r\n]', source + target):
            long.append({"Type": "bind", "Source": source, "Target": target, "ReadOnly": bind.read_only})
        else:
            cause = f"A container does not support the mount of {source} at {target}"
            raise CannotStart(f"{cause}: with a colon, its paths cannot have a comma, a quote or an equals sign.")
    return {"Binds": short, "Mounts": long}


def _shared_bytes(spec: Spec) -> int:
    """The size of /dev/shm."""
    return (spec.limits.memory_mb << 20) // 4
