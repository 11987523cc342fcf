"""A host user for each sandbox of a server that runs as root. To the kernel, root in a sandbox would still be root."""

import subprocess
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corral.domain.binds import Bind
from corral.sandbox.backend import Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import TREES

# Ranges that distributions give to nobody. Inside a container, only the second may exist.
_UNASSIGNED = (range(0x7000_0000, 0x7FFE_0000), range(60_706, 61_184))


def hand_over(spec: Spec) -> int:
    """Gives the sandbox's files to its user, and returns that user's id. It needs no account."""
    folder, ids = spec.folder, _available()
    # One that borrows another sandbox's files becomes that one's user, so that both can go on writing them.
    lenders = (owner for path in spec.borrowed if (owner := path.stat().st_uid) in ids)
    uid = next(lenders, ids[zlib.crc32(bytes(folder.root)) % len(ids)])
    paths = [path for path in (*map(folder.tree, TREES), *spec.borrowed) if path.stat().st_uid != uid]
    paths += [bind.source for bind in spec.binds if bind.source.is_relative_to(folder.root)]
    if paths:
        argv: list[str | Path] = ["chown", "-RhP", f"{uid}:{uid}", *paths]
        change = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        if change.returncode:
            raise CannotStart(
                change.stderr[:500].strip(), "Put the data folder on a local disk, or do not run as root."
            )
    return uid


def any_id() -> int:
    return _available().start


def staged(binds: Sequence[Bind]) -> list[Bind]:
    """The binds as they are once `become` has run."""
    return [replace(bind, source=Path(f"/tmp/{index}")) for index, bind in enumerate(binds)]


def become(uid: int, binds: Sequence[Bind]) -> list[str]:
    """Goes before a command, to run it as that user."""
    script = Path(__file__).with_name("stage.py")
    return [sys.executable, "-I", "-S", str(script), str(uid), *(str(bind.source) for bind in binds), "--"]


def _available() -> range:
    for ids in _UNASSIGNED:
        for line in Path("/proc/self/uid_map").read_text().splitlines():
            first, _, count = map(int, line.split())
            if first <= ids.start and ids.stop <= first + count:
                return ids
    raise CannotStart("Corral runs as root where there is no other user id to switch to.", "Run it as another user.")
