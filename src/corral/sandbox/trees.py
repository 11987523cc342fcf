"""Reaching into a tree that a sandbox can write. Every step goes through a descriptor, so no link is ever followed."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a named pipe would otherwise wait for its other end.
_DEEPEST = 32


@contextmanager
def entered(root: Path, names: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """The descriptor of a folder under `root`. Raises `OSError` if a link or a file is in the way."""
    folder = os.open(root, _FOLDER)
    try:
        for name in names:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    give_to_owner(folder, name)
            outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def give_to_owner(folder: int, name: str) -> None:
    """What a server that is root makes in a sandbox's folder has to belong to the sandbox's user."""
    owner = os.fstat(folder)
    if owner.st_uid != os.geteuid():
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)


def open_file(folder: int, name: str, *, append: bool = False) -> BinaryIO:
    """Raises `OSError` for anything but a regular file."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT if append else os.O_RDONLY
    descriptor = os.open(name, flags | _FILE, 0o644, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "Not a regular file")
    return os.fdopen(descriptor, "r+b" if append else "rb")


def files(root: Path) -> Iterator[tuple[PurePosixPath, os.stat_result | OSError]]:
    """The regular files in order of name, and the folders that could not be read."""
    yield from _files(root, PurePosixPath())


def _files(root: Path, path: PurePosixPath) -> Iterator[tuple[PurePosixPath, os.stat_result | OSError]]:
    if len(path.parts) > _DEEPEST:
        yield path, OSError(0, f"More than {_DEEPEST} folders deep")
        return
    try:
        with entered(root, path.parts) as folder:
            for name in sorted(entry.name for entry in os.scandir(folder)):
                with suppress(FileNotFoundError):
                    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        yield from _files(root, path / name)
                    elif stat.S_ISREG(status.st_mode):
                        yield path / name, status
    except OSError as error:
        yield path, error
