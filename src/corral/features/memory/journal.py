"""What the server remembers of a working copy. It lies beside the files, so the two are lost only together."""

import os
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from corral.domain import clock
from corral.domain.resources.memories import sha256

_NOTES_KEPT = 20

Changes = dict[str, str | None]
"""The digest of each path's new text, or None where it has none."""


class State(BaseModel):
    model_config = ConfigDict(defer_build=True)

    bases: dict[str, str] = Field(default_factory=dict)
    """For each file, the digest of a text that the store has taken account of. Any difference from it is an edit."""
    head: int | None = None
    """The store's stamp at a moment when it had exactly these bases."""
    outgoing: tuple[str, Changes] | None = None
    """A batch that the store may or may not have applied, with its id."""
    incoming: Changes = Field(default_factory=dict)
    """Changes that may or may not have reached the files. One whose draft is gone has."""
    troubles: dict[str, str] = Field(default_factory=dict)
    """Why each of these paths is out of step. It is noted once, when it begins."""
    notes: list[tuple[int, str]] = Field(default_factory=list)
    """The latest words for the model, each with a stamp."""

    def advance(self, changes: Changes) -> None:
        self.bases = {path: digest for path, digest in (self.bases | changes).items() if digest}

    def note(self, text: str) -> None:
        stamp = max(clock.now(), self.notes[-1][0] + 1 if self.notes else 0)
        self.notes = [*self.notes, (stamp, text)][-_NOTES_KEPT:]


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file, self._texts = folder, folder / "state.json", folder / "texts"

    def load(self) -> State:
        return State.model_validate_json(self._file.read_bytes()) if self._file.exists() else State()

    def reset(self) -> None:
        self._texts.mkdir(parents=True, exist_ok=True)
        self._file.unlink(missing_ok=True)

    def save(self, state: State) -> None:
        self._write(self._file, state.model_dump_json())
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def keep(self, text: str) -> str:
        if not (file := self._texts / (digest := sha256(text))).exists():
            self._write(file, text)
        return digest

    def text(self, digest: str | None) -> str | None:
        return (self._texts / digest).read_bytes().decode() if digest else None

    def draft(self, path: str) -> Path:
        return self._texts / f"draft-{sha256(path)}"

    def write_draft(self, path: str, text: str) -> None:
        self._write(self.draft(path), text)

    def sweep(self, digests: Collection[str]) -> None:
        """Removes every other text, and the drafts."""
        for name in {file.name for file in self._texts.iterdir()}.difference(digests):
            (self._texts / name).unlink()

    def _write(self, path: Path, text: str) -> None:
        with (partial := self._texts / "partial").open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
        partial.rename(path)
