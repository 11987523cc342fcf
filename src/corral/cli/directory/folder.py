"""Reading and writing under one folder. Every step goes through a descriptor, so no link is ever followed."""

import errno
import fcntl
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from corral.worktree.merging import Version

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class InTheWay(Exception):
    """A folder is where a file should be, or something else where a folder should be."""

    def __init__(self, path: str) -> None:
        self.path = path


class Folder:
    """Only one `corral` at a time has it open."""

    def __init__(self, path: Path) -> None:
        self._root = os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    def __enter__(self) -> Self:
        with suppress(OSError):  # Some network file systems have no such locks.
            fcntl.flock(self._root, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._root)

    def read(self, path: str) -> Version | None:
        *folders, name = path.split("/")
        with suppress(FileNotFoundError), self._entered(folders) as parent:
            mode = os.lstat(name, dir_fd=parent).st_mode
            if stat.S_ISLNK(mode):
                return Version("link", os.fsencode(os.readlink(name, dir_fd=parent)))
            if not stat.S_ISREG(mode):
                raise InTheWay(path)
            with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent), "rb") as file:
                return Version("file", file.read(), mode & 0o777)
        return None

    def swap(self, path: str, old: Version | None, new: Version | None) -> bool:
        """Changes a file in one step, or returns False if it is no longer `old`."""
        *folders, name = path.split("/")
        with self._entered(folders, create=new is not None) as parent:
            draft = f".corral-{secrets.token_hex(6)}"
            try:
                if new:
                    _make(parent, draft, new, sync=old is not None)
                if self.read(path) != old:
                    return False
                if new:
                    os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
                else:
                    os.unlink(name, dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
        with suppress(OSError):  # As git does, it removes the folders that a deletion leaves empty.
            while folders and not new:
                with self._entered(folders[:-1]) as parent:
                    os.rmdir(folders.pop(), dir_fd=parent)
        return True

    @contextmanager
    def _entered(self, names: Sequence[str], *, create: bool = False) -> Iterator[int]:
        folder = os.dup(self._root)
        try:
            for depth, name in enumerate(names, 1):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                try:
                    outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                except OSError as error:
                    if error.errno in (errno.ENOTDIR, errno.ELOOP):
                        raise InTheWay("/".join(names[:depth])) from None
                    raise
                os.close(outer)
            yield folder
        finally:
            os.close(folder)


def _make(parent: int, name: str, version: Version, *, sync: bool) -> None:
    if version.type == "link":
        os.symlink(version.content, name, dir_fd=parent)
        return
    with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.write(version.content)
        file.flush()
        os.fchmod(file.fileno(), version.mode)
        if sync:  # The file that it replaces may hold the only copy of the person's edits.
            os.fsync(file.fileno())
