"""Which directory a session's files came from.

The server holds only a label, and this machine knows the path. A server that could name a path could have any folder
uploaded to it, or written to.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from corral.cli import places


def label(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(f"{os.uname().nodename}\0{folder}")).hexdigest()[:32]


def remember(folder: Path) -> str:
    """Where nothing can be remembered, the directory is still known from inside it."""
    with suppress(OSError):
        places.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _known().mkdir(exist_ok=True)
        (_known() / label(folder)).write_bytes(bytes(folder))
    return label(folder)


def find(source: str) -> Path | None:
    if source == label(Path.cwd()):
        return Path.cwd()
    with suppress(OSError):
        if source.isalnum() and (path := Path(os.fsdecode((_known() / source).read_bytes()))).is_absolute():
            return path if path.is_dir() else None
    return None


def _known() -> Path:
    return places.data_folder() / "directories"
