"""A backup's file: a ZIP archive that is laid out like a data folder, with a manifest."""

import hashlib
import lzma
import shutil
import tempfile
import zlib
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from corral.blobs.shelf import CHUNK, Stored, chunks_of, name_of, spool
from corral.domain import json
from corral.domain.errors import Invalid, NotFound
from corral.domain.wire import Wire
from corral.store import migrations, transfer
from corral.vault import sealing

LAYOUT = 1

_MANIFEST = "backup.json"
_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, ValueError, TypeError, RuntimeError, OSError)


class Manifest(Wire):
    layout: int = LAYOUT
    format: str
    """The database's revision."""
    version: str
    taken_at: datetime
    sessions: int
    blobs: int
    lost: list[str]
    """The blobs that the server itself was missing."""
    checksums: dict[str, str]
    """Of the files that are not named by theirs."""


class Writer:
    def __init__(self, file: IO[bytes], scratch: Path) -> None:
        self.zip = ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1)
        self.checksums: dict[str, str] = {}
        self._scratch = scratch
        self._digests: defaultdict[str, set[str]] = defaultdict(set)

    async def digests(self, workspace_id: str) -> set[str]:
        return self._digests[workspace_id]

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored:
        # An archive takes one file at a time, while S3 is quick only when asked for several.
        with tempfile.SpooledTemporaryFile(8 * CHUNK, dir=str(self._scratch)) as draft:
            stored = await spool(chunks, draft)
            if stored.digest not in self._digests[workspace_id]:
                self._write(_blob(workspace_id, stored.digest), draft)
                self._digests[workspace_id].add(stored.digest)
        return stored

    def add(self, name: str, content: IO[bytes]) -> None:
        self.checksums[name] = _checksum(content)
        self._write(name, content)

    def finish(self, manifest: Manifest) -> None:
        self.zip.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
        self.zip.close()

    def _write(self, name: str, content: IO[bytes]) -> None:
        content.seek(0)
        with self.zip.open(name, "w", force_zip64=True) as member:
            shutil.copyfileobj(content, member, CHUNK)


class Reader:
    """It has read every byte by the time that it exists. No name in the archive is ever used as a path."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        with _refusing(path):
            self._zip = ZipFile(file)
            written = json.loads(self._zip.read(_MANIFEST))
            if written["layout"] > LAYOUT or written["format"] > migrations.HEAD:
                raise Invalid(f"{path} is from a newer Corral. Nothing was changed. Upgrade Corral to restore it.")
            self.manifest = Manifest.model_validate(written)
            self._blobs = {name: name[-64:] for name in self._zip.namelist() if name.startswith("blobs/")}
            self._zip.getinfo(transfer.FILE)
            for name, checksum in (self.manifest.checksums | self._blobs).items():
                with self._zip.open(name) as member:
                    if _checksum(member) != checksum:
                        raise ValueError(f"{name} has the wrong checksum")

    def has(self, workspace_id: str, digest: str) -> bool:
        return _blob(workspace_id, digest) in self._blobs

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]:
        if not self.has(workspace_id, digest):
            raise NotFound(f"The backup has no blob {digest}.")
        return chunks_of(self._zip.open(_blob(workspace_id, digest)))

    def save_database(self, file: Path) -> None:
        with self._zip.open(transfer.FILE) as member, file.open("wb") as copy:
            shutil.copyfileobj(member, copy, CHUNK)

    def keys(self) -> list[bytes]:
        if sealing.FILE not in self.manifest.checksums:
            return []
        return sealing.keys_in(self._zip.read(sealing.FILE).decode("latin-1"), "The backup's key")


def damaged(path: Path, why: object) -> Invalid:
    return Invalid(f"{path} is damaged, incomplete or not a backup of Corral's: {why}. Nothing was changed.")


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise damaged(path, str(error).strip('"').partition("\n")[0] or "it ends too soon") from None


def _blob(workspace_id: str, digest: str) -> str:
    return f"blobs/{workspace_id}/{name_of(digest)}"


def _checksum(content: IO[bytes]) -> str:
    hashed = hashlib.sha256()
    while chunk := content.read(CHUNK):
        hashed.update(chunk)
    return hashed.hexdigest()
