"""A file mounted as /workspace/a.csv lies in the uploads like any other. A link makes that very path work too.

The workspace is the agent's, so whatever is in a link's way stays, and the link is left out.
"""

import os
import re
from contextlib import suppress
from pathlib import PurePosixPath

from corral.domain.resources.session_resources import UPLOADS, WORKSPACE
from corral.sandbox import trees
from corral.sandbox.folder import Folder

_LONGEST_EXCLUDES = 2**20


def add(folder: Folder, path: PurePosixPath) -> None:
    """`path` is the file's place in the uploads folder."""
    if WORKSPACE not in ("/" / path).parents:
        return
    with suppress(OSError), trees.entered(folder.root, path.parent.parts, create=True) as parent:
        with suppress(FileExistsError):
            os.symlink(UPLOADS / path, path.name, dir_fd=parent)
            trees.give_to_owner(parent, path.name)
        if _is_ours(parent, path):
            for repository in path.parents[:-1]:
                _exclude(folder, repository, path, hidden=True)


def remove(folder: Folder, path: PurePosixPath) -> None:
    if WORKSPACE in ("/" / path).parents:
        with suppress(OSError), trees.entered(folder.root, path.parent.parts) as parent:
            if _is_ours(parent, path):
                os.unlink(path.name, dir_fd=parent)
                for repository in path.parents[:-1]:
                    _exclude(folder, repository, path, hidden=False)


def _is_ours(parent: int, path: PurePosixPath) -> bool:
    return os.readlink(path.name, dir_fd=parent) == str(UPLOADS / path)


def _exclude(folder: Folder, repository: PurePosixPath, path: PurePosixPath, *, hidden: bool) -> None:
    """Keeps the link out of `git status`, or stops doing so. It does nothing where `repository` is not one."""
    rule = re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", bytes("/" / path.relative_to(repository)))
    with (
        suppress(OSError),
        trees.entered(folder.root, (*repository.parts, ".git", "info")) as info,
        trees.open_file(info, "exclude", append=True) as excludes,
    ):
        trees.give_to_owner(info, "exclude")
        text = excludes.read(_LONGEST_EXCLUDES)
        lines = text.splitlines()
        if (rule in lines) != hidden and len(text) < _LONGEST_EXCLUDES:
            others = [line for line in lines if line != rule]
            excludes.truncate(0)
            excludes.writelines(line + b"\n" for line in ([*others, rule] if hidden else others))
