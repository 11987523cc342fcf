"""What a session's folder says about itself, so that a server which finds it knows whether to trust it."""

import os
from contextlib import suppress

from pydantic import ValidationError

from corral.domain.wire import Wire
from corral.sandbox.folder import Folder
from corral.sandbox.snapshots import roots_of

_MARK_BYTES = 64  # Each step writes the mark twice, and in place is several times cheaper than making a file.


class Lineage(Wire):
    checkpoints: tuple[str | None, ...] = (None,)
    """The files are those of one of these, plus later writes. A new one is listed before it commits."""
    mount_points: frozenset[str] | None = None
    """None until a sandbox's mounts have been prepared in the folder."""


class Marks:
    """None is synced. One that a power cut loses makes the folder count as behind, which its files may well be."""

    def __init__(self, folder: Folder) -> None:
        self._lineage, self._unsaved = folder.root / "lineage.json", folder.root / "unsaved-call"
        self._needed = [str(path) for path in (self._lineage, *roots_of(folder).values())]

    def is_whole(self) -> bool:
        return all(os.access(path, os.F_OK) for path in self._needed)

    def lineage(self) -> Lineage | None:
        with suppress(FileNotFoundError, ValidationError):
            return Lineage.model_validate_json(self._lineage.read_bytes()) if self.is_whole() else None
        return None

    def set_lineage(self, lineage: Lineage) -> None:
        (draft := self._lineage.with_suffix(".new")).write_text(lineage.model_dump_json())
        draft.replace(self._lineage)

    def drop_lineage(self) -> None:
        self._lineage.unlink(missing_ok=True)

    def unsaved(self) -> str | None:
        """The last call that may have written since the files were saved."""
        with suppress(OSError):
            return self._unsaved.read_text().strip() or None
        return None

    def set_unsaved(self, call_id: str | None) -> None:
        # A full disk must not stop the call that frees it. Without the mark, a later step saves these writes too.
        with suppress(OSError), os.fdopen(os.open(self._unsaved, os.O_WRONLY | os.O_CREAT, 0o644), "wb", 0) as mark:
            mark.write((call_id or "").encode().ljust(_MARK_BYTES))
