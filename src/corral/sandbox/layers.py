"""Lays a tree such as an unpacked system package over a sandbox's root. Merging folders takes bubblewrap 0.11."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from corral.domain.binds import Bind

_SHARED = ("etc", "opt", "var/lib")


def spread(layer: Bind, system: Sequence[Bind], others: Sequence[Bind]) -> Iterator[Bind]:
    """The layer's parts, each merged with the system's folder of its name. One that would hide anything is left out."""
    for source in _parts(layer.source):
        target = PurePosixPath("/", source.relative_to(layer.source))
        met = [bind for bind in (*system, *others) if _overlap(target, PurePosixPath(bind.target))]
        if any(bind in system and bind.target == str(target) and bind.source.is_dir() for bind in met):
            if source.is_dir():
                yield Bind(source, str(target), layer=True)
        elif not met:
            yield Bind(source, str(target))


def arguments(layer: Bind, binds: Sequence[Bind]) -> list[str]:
    """bubblewrap's, for a part that is merged."""
    stack = [bind for bind in binds[: binds.index(layer) + 1] if bind.target == layer.target]
    return [*(word for bind in stack for word in ("--overlay-src", str(bind.source))), "--ro-overlay", layer.target]


def _parts(root: Path) -> list[Path]:
    """A sandbox wrote the tree, and bubblewrap would follow a link in it on the host."""

    def is_plain(path: Path) -> bool:
        steps = path.relative_to(root).parts
        linked = any(root.joinpath(*steps[:depth]).is_symlink() for depth in range(1, len(steps) + 1))
        return not linked and (path.is_dir() or path.is_file())

    entries = [entry for name in _SHARED if is_plain(root / name) for entry in sorted((root / name).glob("*"))]
    return [path for path in (root / "usr", *entries) if is_plain(path)]


def _overlap(one: PurePosixPath, other: PurePosixPath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
