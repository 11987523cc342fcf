"""A script that takes a sandbox from root to its own user: stage.py UID SOURCE... -- PROGRAM ARGUMENT...

That user may have no way to reach the sources, such as a data folder under /root. So they first appear as /tmp/0,
/tmp/1 and so on, in a mount namespace that no other process sees.
"""

import ctypes
import os
import sys

_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000


def _stage(uid: int, sources: list[str], argv: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(status: int, step: str) -> None:
        if status:
            sys.exit(f"Could not {step}: {os.strerror(ctypes.get_errno())}")

    def mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
        check(libc.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), None), f"mount {target}")

    check(libc.unshare(_CLONE_NEWNS), "make a mount namespace")
    mount("none", "/", _MS_REC | _MS_SLAVE)
    # Opened first, because they may themselves be under /tmp.
    program, *opened = (os.open(path, os.O_PATH) for path in (argv[0], *sources))
    mount("tmpfs", "/tmp", 0, b"tmpfs")
    for index, fd in enumerate(opened):
        source, target = f"/proc/self/fd/{fd}", f"/tmp/{index}"
        (os.mkdir if os.path.isdir(source) else os.mknod)(target)
        mount(source, target, _MS_BIND | _MS_REC)
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    os.execve(program, argv, os.environ)


if __name__ == "__main__":
    divider = sys.argv.index("--")
    _stage(int(sys.argv[1]), sys.argv[2:divider], sys.argv[divider + 1 :])
