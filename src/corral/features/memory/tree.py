"""The folder that a sandbox sees as a store. The sandbox can write there, so no link is ever followed."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from corral.domain.errors import Invalid
from corral.domain.resources.memories import LARGEST_MEMORY, MOST_MEMORIES, check_path, check_size, sha256
from corral.sandbox import trees

MOST_ENTRIES = 5 * MOST_MEMORIES

_REST = "/./"
_SETTLED_NANOS = 2 * 10**9


class Tree:
    """Paths are those of memories. A method that reads raises `Invalid` for what cannot be one."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}

    def paths(self) -> list[str]:
        """All but the folders that could be entered. Past `MOST_ENTRIES`, a last path stands for the rest."""
        found = list(islice(self._walk(""), MOST_ENTRIES + 1))
        paths = [path for path in found[:MOST_ENTRIES] if not path.endswith("/")]
        return [*paths, _REST] if len(found) > MOST_ENTRIES else paths

    def digest(self, path: str) -> str | None:
        """None if there is no file. One that has not changed is not read again."""
        with self._opened(path) as file:
            if not file:
                return None
            status = os.fstat(file.fileno())
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            known = self._digests.get(path)
            digest = known[1] if known and known[0] == stamp else sha256(_text(file))
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NANOS:  # Or it could change again within the clock's tick.
            self._digests[path] = stamp, digest
        return digest

    def read(self, path: str) -> str | None:
        with self._opened(path) as file:
            return _text(file) if file else None

    def place(self, path: str, draft: Path) -> None:
        """In one step, which also takes the draft away."""
        *folders, name = path.split("/")[1:]
        owner = self.root.stat()
        if owner.st_uid != os.geteuid():
            os.chown(draft, owner.st_uid, owner.st_gid)
        with trees.entered(self.root, folders, create=True) as folder:
            with suppress(OSError):
                os.rmdir(name, dir_fd=folder)
            os.rename(draft, name, dst_dir_fd=folder)

    def remove(self, path: str) -> None:
        """With the folders that this leaves empty."""
        *folders, name = path.split("/")[1:]
        with trees.entered(self.root, folders) as folder:
            os.unlink(name, dir_fd=folder)
        with suppress(OSError):
            while folders:
                name = folders.pop()
                with trees.entered(self.root, folders) as folder:
                    os.rmdir(name, dir_fd=folder)

    def _opened(self, path: str) -> AbstractContextManager[BinaryIO | None]:
        if path == _REST:
            raise Invalid(f"The folder has over {MOST_ENTRIES:,} entries, and new files after those are passed over.")
        check_path(path)
        *folders, name = path.split("/")[1:]
        try:
            with trees.entered(self.root, folders) as folder:
                mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
                if stat.S_ISREG(mode):
                    return trees.open_file(folder, name)
            if not stat.S_ISDIR(mode):
                raise Invalid(f"It is a {'link' if stat.S_ISLNK(mode) else 'special file'}, and not a plain file.")
            with trees.entered(self.root, [*folders, name]):
                return nullcontext()
        except (FileNotFoundError, NotADirectoryError):
            return nullcontext()
        except OSError as error:
            raise Invalid(f"It cannot be read: {error.strerror}.") from None

    def _walk(self, path: str) -> Iterator[str]:
        try:
            if path:
                check_path(path)
            with trees.entered(self.root, path.split("/")[1:]) as folder, os.scandir(folder) as entries:
                found = sorted(
                    (each.name, each.is_dir(follow_symlinks=False)) for each in islice(entries, MOST_ENTRIES)
                )
        except (OSError, Invalid):
            yield path or "/."  # Reading it gives the reason.
            return
        yield f"{path}/"
        for name, is_folder in found:
            yield from self._walk(f"{path}/{name}") if is_folder else [f"{path}/{name}"]


def _text(file: BinaryIO) -> str:
    check_size(os.fstat(file.fileno()).st_size)
    try:
        return file.read(LARGEST_MEMORY + 1).decode()
    except UnicodeError:
        raise Invalid("It is not UTF-8 text.") from None
