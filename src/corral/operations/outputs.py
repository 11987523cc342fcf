"""Turns what an agent has left in its outputs folder into files, before its session goes idle."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from corral.blobs import Blobs, Stored
from corral.domain.events.session import Problem, RetryStatus, SessionError
from corral.domain.resources.files import LARGEST_FILE, File, Origin, base_name, media_type
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.operations import files
from corral.ports import EVERY_STOP, Verdict
from corral.sandbox import trees
from corral.store import Store, Tx, records, sessions

MOST_OUTPUTS = 1000
MOST_BYTES = 10 * 2**30

_CHUNK = 2**20


@dataclass(slots=True)
class _Survey:
    found: dict[str, tuple[PurePosixPath, Origin]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


class Outputs:
    """A `Gate`. The list mirrors the folder: a file that changes gets a new id, and one that is gone is dropped."""

    name = "outputs"

    def __init__(self, store: Store, blobs: Blobs, hands: Hands) -> None:
        self._store, self._blobs, self._hands = store, blobs, hands
        self._places = lru_cache(1024)(self._find_places)  # Asked before every commit, and making paths is slow.

    def stops(self, scope: Scope) -> frozenset[str]:
        """None until the folder has held something, so most turns pay nothing for this gate."""
        outputs, mark = self._places(scope.workspace_id, scope.session_id)
        try:
            with os.scandir(outputs) as entries:
                used = any(entries) or os.access(mark, os.F_OK)
        except FileNotFoundError:
            used = False
        except OSError:
            used = True
        return EVERY_STOP if used else frozenset()

    def _find_places(self, workspace_id: str, session_id: str) -> tuple[Path, Path]:
        folder = self._hands.folder(workspace_id, session_id)
        return folder.tree("outputs"), folder.mount(self.name)

    async def check(self, scope: Scope, stop: str) -> Verdict:
        folder = self._hands.folder(scope.workspace_id, scope.session_id)
        folder.mount(self.name).mkdir(parents=True, exist_ok=True)
        root = folder.tree("outputs")
        survey = await asyncio.to_thread(_survey, root)
        listed = await self._store.read(scope.workspace_id, partial(_listed, session_id=scope.session_id))
        changed: dict[Origin, Stored] = {}
        for name, (path, origin) in survey.found.items():
            if name not in listed or listed[name].origin != origin:
                try:
                    file = await asyncio.to_thread(_open, root, path)
                except OSError as error:
                    survey.left_out.append(f"{name} ({error.strerror})")
                    continue
                with file:
                    changed[origin] = await self._blobs.put_stream(scope.workspace_id, _chunks(file))
        if changed or listed.keys() - survey.found.keys():
            await self._store.write(scope.workspace_id, partial(_mirror, scope.session_id, survey, changed))
        return Verdict(events=[_complaint(survey.left_out)] if survey.left_out else ())


def _survey(root: Path) -> _Survey:
    survey, total = _Survey(), 0
    for path, status in trees.files(root):
        name = os.fsencode(path).decode(errors="backslashreplace")
        if isinstance(status, OSError):
            survey.left_out.append(f"{name} ({status.strerror})")
        elif status.st_size > LARGEST_FILE:
            survey.left_out.append(f"{name} (larger than {LARGEST_FILE // 2**20} MiB)")
        elif len(survey.found) == MOST_OUTPUTS or (total := total + status.st_size) > MOST_BYTES:
            limits = f"a session lists at most {MOST_OUTPUTS:,} files and {MOST_BYTES // 2**30} GiB"
            survey.left_out.append(f"{name} and all after it ({limits})")
            break
        else:
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            survey.found[name] = path, Origin(path=name, stamp=stamp)
    return survey


def _open(root: Path, path: PurePosixPath) -> BinaryIO:
    with trees.entered(root, path.parent.parts) as folder:
        return trees.open_file(folder, path.name)


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    """Stops at the size that it had when it was opened, since a background job may be writing without end."""
    left = min(os.fstat(file.fileno()).st_size, LARGEST_FILE)
    while left and (chunk := await asyncio.to_thread(file.read, min(left, _CHUNK))):
        left -= len(chunk)
        yield chunk


def _listed(tx: Tx, session_id: str) -> dict[str, File]:
    return {file.origin.path: file for file in files.of_session(tx, session_id) if file.origin}


def _mirror(session_id: str, survey: _Survey, changed: Mapping[Origin, Stored], tx: Tx) -> None:
    sessions.lock(tx, session_id)
    listed = _listed(tx, session_id)
    for name in listed.keys() - survey.found.keys():
        files.erase(tx, listed[name])
    for origin, blob in changed.items():
        old = listed.get(origin.path)
        if old and old.digest == blob.digest:
            records.put(tx, old.model_copy(update={"origin": origin}))
            continue
        if old:
            files.erase(tx, old)
        mime_type = media_type(origin.path)
        files.create(tx, base_name(origin.path, mime_type), mime_type, blob, session_id=session_id, origin=origin)


def _complaint(left_out: list[str]) -> SessionError:
    more = f"; and {len(left_out) - 5} more" if len(left_out) > 5 else ""
    message = f"These outputs stay in the sandbox, but are not listed: {'; '.join(left_out[:5])}{more}."
    return SessionError(error=Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying")))
