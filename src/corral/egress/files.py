"""Writing a file that a running sandbox may be reading, or that the next server depends on."""

import os
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes, *, mode: int) -> None:
    """It appears whole, and with no wider mode at any moment."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "wb", buffering=0) as file:
        file.write(content)
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
    Path(draft).replace(path)
