"""The places in a sandbox's own trees at which other files are mounted."""

import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from corral.domain.binds import Bind
from corral.sandbox import trees
from corral.sandbox.errors import CannotStart


def in_order(binds: Iterable[Bind]) -> list[Bind]:
    """Parents first, or they would cover their children."""
    return sorted(binds, key=lambda bind: PurePosixPath(bind.target).parts)


def prepare(binds: Sequence[Bind]) -> None:
    """Moves aside what an earlier sandbox left in a mount's way, since whatever mounts it could follow a link.

    Then it makes the mount point, which an engine would make as root.
    """
    earlier: dict[PurePosixPath, Bind] = {}
    for bind in binds:
        target = PurePosixPath(bind.target)
        if not target.is_absolute() or ".." in target.parts:
            raise CannotStart(f"The mount path {bind.target} must be absolute, with no '..'.")
        if not bind.source.exists():
            raise CannotStart(f"The files to mount at {bind.target} are missing.")
        parent = next((earlier[place] for place in (target, *target.parents) if place in earlier), None)
        if parent and not parent.read_only and (steps := target.relative_to(parent.target).parts):
            _make(parent.source, steps, bind.source.is_dir())
        earlier[target] = bind


def hiding_places(hidden: Sequence[Path], binds: Sequence[Bind]) -> list[str]:
    """Where these folders of the host would show through the binds."""
    return [
        str(bind.target / folder.relative_to(source))
        for folder in hidden
        for bind in binds
        if folder.is_relative_to(source := bind.source.resolve())
    ]


def _make(root: Path, steps: Sequence[str], is_folder: bool) -> None:
    folders, path = steps if is_folder else steps[:-1], root
    for depth, step in enumerate(steps):
        path /= step
        if path.is_symlink() or (path.exists() and not (path.is_dir() if depth < len(folders) else path.is_file())):
            path.rename(path.with_name(f"{step}.moved-{secrets.token_hex(3)}"))
    if not path.exists():
        with trees.entered(root, folders, create=True) as folder:
            if not is_folder:
                trees.open_file(folder, path.name, append=True).close()
                trees.give_to_owner(folder, path.name)
