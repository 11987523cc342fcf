"""Unix sockets at paths of any length."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A socket's address holds about 100 bytes, which a data folder's path can exceed."""
    if sys.platform == "linux":
        folder = os.open(path.parent, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as alias:
            Path(alias, "folder").symlink_to(path.parent)
            yield f"{alias}/folder/{path.name}"
