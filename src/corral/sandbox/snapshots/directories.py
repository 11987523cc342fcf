"""Reaching into the folders of a sandbox one name at a time, so that no link is followed and no path is too long."""

import os
from typing import Self

from corral.sandbox.snapshots.snapshot import Roots

_MOST_OPEN = 16
_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Directories:
    """Descriptors by sandbox path. Each is good until the next is asked for."""

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._open: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def open(self, path: str) -> int:
        names = []
        while path not in self._open and path not in self._roots:
            path, _, name = path.rpartition("/")
            if not path or name in ("", ".", ".."):
                raise ValueError("The path is outside the sandbox's folders.")
            names.append(name)
        descriptor = self._open.pop(path) if path in self._open else os.open(self._roots[path], _FLAGS)
        self._keep(path, descriptor)
        for name in reversed(names):
            path, descriptor = f"{path}/{name}", os.open(name, _FLAGS, dir_fd=descriptor)
            self._keep(path, descriptor)
        return descriptor

    def holding(self, path: str) -> tuple[int, str]:
        """The directory that a path is in, and its name there."""
        parent, _, name = path.rpartition("/")
        return self.open(parent), name

    def _keep(self, path: str, descriptor: int) -> None:
        self._open[path] = descriptor
        if len(self._open) > _MOST_OPEN:
            os.close(self._open.pop(next(iter(self._open))))
