"""Files that must be on disk, and whole, whenever a crash comes."""

import os
import tempfile
from pathlib import Path


def sync(path: Path) -> None:
    """Of a file's content, or of the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move(draft: Path, path: Path) -> None:
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def write(path: Path, content: bytes, *, mode: int, owned_like: Path | None = None) -> None:
    """Nobody else can read it before it has its mode. Only root can give it another file's owner."""
    with tempfile.TemporaryDirectory(dir=path.parent) as private:
        draft = Path(private, path.name)
        draft.write_bytes(content)
        draft.chmod(mode)
        if owned_like and os.geteuid() == 0:
            owner = owned_like.stat()
            os.chown(draft, owner.st_uid, owner.st_gid)
        move(draft, path)
