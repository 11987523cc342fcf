"""The host folder that a sandbox sees, read-only, as its uploads. A change to it shows there at once."""

import asyncio
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from corral.blobs import Blobs
from corral.domain import clock
from corral.domain.binds import Bind
from corral.domain.errors import NotFound
from corral.domain.resources.session_resources import UPLOADS, FileCopy, SessionResource

_TAKEN_IN_MNT = {"session", "user", "memory"}

Wanted = Mapping[PurePosixPath, SessionResource]
"""Each file by its path in the folder."""


class UploadsFolder:
    """Only the server writes here, so paths can be taken as they are."""

    def __init__(self, own: Path) -> None:
        self.root = own / "uploads"

    def create(self) -> None:
        _make_folder(self.root)

    def stale(self, wanted: Wanted) -> list[PurePosixPath]:
        """A file's time of change is its resource's time of creation, which tells it from an earlier one there."""
        times = {path: _nanos(resource) for path, resource in wanted.items()}
        present = {PurePosixPath(path.relative_to(self.root)): path for path in self.root.rglob("*") if path.is_file()}
        return [name for name, path in present.items() if times.get(name) != path.stat().st_mtime_ns]

    def remove(self, path: PurePosixPath) -> None:
        (self.root / path).unlink()
        with suppress(OSError):
            for parent in path.parents[:-1]:
                if parent.parent != PurePosixPath("mnt"):  # A sandbox may have it bound.
                    (self.root / parent).rmdir()

    async def fill(self, blobs: Blobs, workspace_id: str, wanted: Wanted) -> list[PurePosixPath]:
        """Returns the files whose bytes are lost."""
        lost = []
        for path, resource in wanted.items():
            if isinstance(resource.content, FileCopy) and not (self.root / path).is_file():
                draft = self.root.with_name(f"draft-{secrets.token_hex(8)}")
                try:
                    await blobs.copy_to(workspace_id, resource.content.digest, draft)
                    await asyncio.to_thread(self._place, draft, path, _nanos(resource))
                except NotFound:
                    lost.append(path)
                finally:
                    draft.unlink(missing_ok=True)
        return lost

    def binds(self) -> list[Bind]:
        """A file mounted as /mnt/data/a.csv lies in the uploads, and is found at that very path too."""
        literal = [path for path in self.root.glob("mnt/*") if path.is_dir() and path.name not in _TAKEN_IN_MNT]
        return [Bind(self.root, str(UPLOADS)), *(Bind(path, f"/mnt/{path.name}") for path in literal)]

    def _place(self, draft: Path, path: PurePosixPath, nanos: int) -> None:
        draft.chmod(0o644)  # The mount keeps it from being written. A copy takes this mode, and has to be editable.
        os.utime(draft, ns=(nanos, nanos))
        for parent in reversed(path.parents):
            _make_folder(self.root / parent)
        for empty in sorted((self.root / path).glob("**"), reverse=True):
            empty.rmdir()
        draft.rename(self.root / path)


def _make_folder(path: Path) -> None:
    path.mkdir(exist_ok=True)
    path.chmod(0o755)


def _nanos(resource: SessionResource) -> int:
    return clock.to_micros(resource.created_at) * 1000
